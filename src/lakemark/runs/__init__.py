"""A run from end to end: plan, read, settle, commit."""
