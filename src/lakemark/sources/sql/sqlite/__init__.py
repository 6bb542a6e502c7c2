"""SQLite, whose values need not have the type that their column declares."""
