"""MySQL and MariaDB, whose result packets are decoded by column."""
