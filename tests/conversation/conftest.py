import pytest

import golato_rx as gx
from tests.conversation.models import parrot
from tests.conversation.postgres import PostgresServer


@pytest.fixture(scope="session")
def postgres():
    if not PostgresServer.is_installed():
        pytest.skip("needs a PostgreSQL server and psycopg")
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    """That of an empty store, of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "chats.db")
    return request.getfixturevalue("postgres").new_address()


@pytest.fixture
async def stores(address):
    """`stores()` opens the same store once more. Each has its own connections and memory, as a process would."""
    opened = []

    def open_store(**keywords):
        opened.append(gx.Store(address, **keywords))
        return opened[-1]

    yield open_store
    for store in opened:
        await store.aclose(grace=0)


@pytest.fixture
def store(stores):
    return stores()


@pytest.fixture
def chats(stores):
    """Handles on one conversation, each in a store of its own."""
    return lambda model=parrot, id="chat", **params: gx.Conversation(model, id, store=stores(), **params)
