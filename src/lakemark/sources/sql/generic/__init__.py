"""Any other database, through SQLAlchemy. A vendor declares only how it differs from the standard."""
