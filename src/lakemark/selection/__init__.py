"""Which rows to read: the predicate tree and the languages that users write it in."""
