"""Files in a folder: which are due, what their columns are, and their rows."""
