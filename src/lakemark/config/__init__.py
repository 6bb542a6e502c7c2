"""`lakemark.yaml` as typed values."""
