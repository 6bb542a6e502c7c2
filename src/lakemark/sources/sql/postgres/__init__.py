"""PostgreSQL, read by parallel `COPY` from one exported snapshot."""
