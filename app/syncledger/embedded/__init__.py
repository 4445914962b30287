"""PostgreSQL clusters that the service runs itself when it is given none."""
