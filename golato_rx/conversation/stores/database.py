"""What a database must do to hold conversations. It knows pages and leases, and nothing of what a page says.

A conversation is a row of pages and a `Head`. Each change is one more page, and is stored only if its writer had seen
the page before. That one rule makes messages, decisions and takeovers happen once. Each method takes a batch, and sends
it as one statement, so no lock is held while Python code runs.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

from golato_rx.values.errors import StoreError as StoreError

FORMAT_VERSION = 1


class Head(NamedTuple):
    """The end of a log. The default is that of a conversation that does not exist."""

    birth: str = ""  # The first page's stamp, which tells this log from a deleted one of the same id.
    stamp: str = ""  # The last page's mark, which no other page has.
    number: int = 0  # Of the last page.
    position: int = 0  # Of the last `Logged`.
    owner: str | None = None  # Set while anything runs or is ready to.
    lease_left: float = 0.0  # Seconds, by the database's clock.

    @property
    def is_held(self) -> bool:
        return self.owner is not None and self.lease_left > 0

    def owner_for(self, claimant: str) -> str:
        """The name under which `claimant` has the lease, or would take it. After another's turn, it is a new one."""
        return self.owner if self.owner and self.owner.startswith(f"{claimant}/") else f"{claimant}/{self.number}"


class Page(NamedTuple):
    number: int
    stamp: str
    position: int  # Of the last `Logged` before this page.
    data: str


class Append(NamedTuple):
    """A page to store after the one stamped `previous`, and the head that results."""

    key: str
    name: str
    previous: str
    number: int
    stamp: str
    position: int
    last_position: int
    label: str | None
    owner: str | None
    lease: float | None  # `None` leaves its end as it is.
    data: str
    must_outlast_power: bool  # Any page outlasts the death of its process.

    def head_after(self, previous: Head) -> Head:
        lease_left = previous.lease_left if self.lease is None else self.lease
        return Head(previous.birth or self.stamp, self.stamp, self.number, self.last_position, self.owner, lease_left)


class Read(NamedTuple):
    key: str
    after: int
    limit: int


class Find(NamedTuple):
    """Asks for the number and position of the last page that has `label`, and a position of at most `until`."""

    key: str
    label: str
    until: int


class Renew(NamedTuple):
    key: str
    owner: str
    lease: float


class Database(Protocol):
    """The methods block, connect when they need to, and raise `StoreError`. `changes` has a thread of its own."""

    def append(self, pages: Sequence[Append]) -> int:
        """Store each page that follows its head, and count them."""

    def read(self, queries: Sequence[Read]) -> list[tuple[Head, list[Page]]]: ...

    def find(self, queries: Sequence[Find]) -> list[tuple[int, int] | None]: ...

    def renew(self, leases: Sequence[Renew]) -> None: ...

    def delete(self, key: str) -> None: ...

    def names(self) -> list[str]: ...

    def close(self) -> None: ...

    def changes(self, watched: Callable[[], Collection[str]]) -> Iterable[tuple[str, str]]:
        """Wait a moment, and give the key and stamp of each watched head that another connection may have changed."""

    def stop_listening(self) -> None: ...
