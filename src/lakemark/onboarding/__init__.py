"""A new user's first minutes: the demo, and a first `lakemark.yaml`."""
