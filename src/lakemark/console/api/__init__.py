"""What the pages ask for, as JSON."""
