"""What a load does to a table: snapshot, append, inbound, activation, rollback and upkeep."""
