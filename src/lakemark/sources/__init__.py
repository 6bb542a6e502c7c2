"""Systems that rows come from. A source knows no increment."""
