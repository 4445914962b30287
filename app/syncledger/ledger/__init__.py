"""The service's own database: tables and queries."""
