"""PostgreSQL clusters that the service runs itself when it is given none."""


class EmbeddedError(Exception):
    """Its message tells the user what to do."""
