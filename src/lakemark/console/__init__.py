"""The web console: a thin client of the Python API."""
