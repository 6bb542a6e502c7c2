"""Tables and views, through RFC_READ_TABLE."""
