"""From the rows a source gives to the rows a table holds."""
