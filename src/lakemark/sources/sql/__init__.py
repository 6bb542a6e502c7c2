"""SQL databases: one compiler and one session, and a folder of differences for each kind of server."""
