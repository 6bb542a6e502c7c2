"""The `lakemark` command: a thin face on the Python API."""

from lakemark.cli.process import main

__all__ = ["main"]
