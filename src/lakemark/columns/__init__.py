"""Exact work on Arrow columns: types, keys, hashes and SQL expressions."""
