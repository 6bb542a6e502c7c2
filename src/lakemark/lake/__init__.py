"""Bytes at rest: storage, Parquet files, Delta commits and the ledger."""
