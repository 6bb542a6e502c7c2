"""Changes one sync in `lakemark.yaml`, and leaves every other character as it was."""
