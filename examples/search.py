"""A full-text index as a third store. See docs/authorities.md.

export SEARCH_DATABASE_URL=postgresql://… SEARCH_TOKEN=$(openssl rand -hex 24)
python -m examples.search                      # creates the tables
uvicorn examples.search:app --port 8002
"""

import os

from fastapi import FastAPI
from sqlalchemy import Column, Computed, Index, MetaData, Table, Text, create_engine, delete, make_url
from sqlalchemy.dialects.postgresql import TSVECTOR, insert

from syncledger.kit import Authority, Refuse

documents = Table(
    "documents",
    MetaData(),
    Column("project", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("text", Text, nullable=False),
    Column("words", TSVECTOR, Computed("to_tsvector('english', text)", persisted=True)),
    Index("documents_by_words", "words", postgresql_using="gin"),
)


async def index(connection, change, decision):
    for operation in change:
        match operation:
            case {"op": "add", "id": str(id), "text": str(text)} if "\0" not in id + text:
                new = insert(documents).values(project=decision.project, id=id, text=text)
                if not await connection.scalar(new.on_conflict_do_nothing().returning(documents.c.project)):
                    raise Refuse("document_exists", f"There is already a document {id!r}.")
            case {"op": "remove", "id": str(id)} if "\0" not in id:
                await connection.execute(delete(documents).filter_by(project=decision.project, id=id))
            case _:
                raise Refuse("invalid_operation", "An operation is add, with id and text, or remove, with id.")
    return {"operations": len(change)}


url = os.environ["SEARCH_DATABASE_URL"]
search = Authority("search", index, database_url=url, token=os.environ["SEARCH_TOKEN"])
app = FastAPI()
app.include_router(search.router)

if __name__ == "__main__":
    with create_engine(make_url(url).set(drivername="postgresql+psycopg")).begin() as connection:
        documents.create(connection, checkfirst=True)
        search.create_tables(connection)
