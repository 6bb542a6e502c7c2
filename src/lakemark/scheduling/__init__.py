"""Runs syncs and activations when they are due, for as long as `lakemark serve` lives."""
