"""What each database's URLs mean, in the JDBC and the SQLAlchemy spelling. No driver is imported here."""
