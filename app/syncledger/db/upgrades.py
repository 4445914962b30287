"""Steps that the bundled stores' migrations and the kit share."""

from sqlalchemy import Connection

# By its text, since PostgreSQL cannot read a field of JSON that spells a NUL anywhere. It is a receipt's last field.
APPLIED_AT = """substring(receipt::text from '"applied_at":"([^"]+)"}$')::timestamptz"""


def add_receipt_times(connection: Connection, schema: str) -> None:
    table = f"{schema}.receipts"
    connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN applied_at timestamptz")
    connection.exec_driver_sql(f"UPDATE {table} SET applied_at = {APPLIED_AT} WHERE receipt IS NOT NULL")
    connection.exec_driver_sql(
        f"CREATE INDEX receipts_by_time ON {table} (project, applied_at) WHERE applied_at IS NOT NULL"
    )
