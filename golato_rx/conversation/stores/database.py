"""What a database must do to hold conversations.

A conversation is a sequence of pages and a `Head`. Each change is one more page, and is stored only if its writer had
seen the page before. That one rule makes messages, decisions and takeovers happen once. The methods that runs depend on
take a batch and send it as one statement, so no lock is held while Python code runs.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

from golato_rx.conversation.stores.owner_names import owner_id_of, owner_name

LARGE_PAGE = 16_384  # A longer page is read by itself, since databases limit the size of one answer.


class Head(NamedTuple):
    """The end of a conversation's log, and who may write there. The default is that of a log with no pages."""

    birth: str = ""  # The first page's stamp, which tells this log from a deleted one of the same id.
    stamp: str = ""  # The last page's stamp, a mark that no other page has.
    number: int = 0  # The last page's number.
    position: int = 0  # The position of the last `Logged`.
    owner: str | None = None  # Who has or last had the lease. It is set while anything runs or is ready to.
    lease_left: float = 0.0  # Seconds, by the database's clock.

    @property
    def is_held(self) -> bool:
        return self.owner is not None and self.lease_left > 0

    def owner_for(self, owner_id: str) -> str:
        """Give the name under which that event loop has the lease, or would take it."""
        return self.owner if self.owner and owner_id_of(self.owner) == owner_id else owner_name(owner_id, self.number)


class Page(NamedTuple):
    """One stored piece of a log. Its `data` is JSON, and so is never empty."""

    number: int
    stamp: str
    position: int  # The position of the last `Logged` before this page.
    data: str


class Append(NamedTuple):
    """A page to store after the one stamped `previous`, and the head that results."""

    key: str
    name: str  # The conversation's id as JSON. Only the first page needs it.
    previous: str
    number: int
    stamp: str
    position: int
    last_position: int
    label: str | None  # `Find` looks a page up by this.
    owner: str | None
    lease: float | None  # The seconds that the lease lasts from now. `None` leaves its end as it is.
    data: str
    must_outlast_power: bool  # Any page outlasts its process. These are also flushed, and count as an update.

    def head_after(self, previous: Head) -> Head:
        lease_left = previous.lease_left if self.lease is None else self.lease
        return Head(previous.birth or self.stamp, self.stamp, self.number, self.last_position, self.owner, lease_left)


class Read(NamedTuple):
    """A request for a conversation's head, and for up to `limit` pages after the one numbered `after`."""

    key: str
    after: int
    limit: int


class Find(NamedTuple):
    """A request for the number and position of the last page that has `label`, and a position of at most `until`."""

    key: str
    label: str
    until: int


class Renew(NamedTuple):
    """A request to make a lease last `lease` seconds from now, if `owner` still has it."""

    key: str
    owner: str
    lease: float


class Browse(NamedTuple):
    """A request for up to `limit` conversations whose names start with `prefix`, by falling `(updated, key)`.

    They come after the given `updated` and `key`. Times are microseconds since the epoch.
    """

    prefix: str
    updated: int
    key: str
    limit: int


class Swap(NamedTuple):
    """A request to replace a budget's row, if that is still stamped `previous`. A missing row has an empty stamp."""

    key: str
    previous: str
    stamp: str
    data: str


class Database(Protocol):
    """The methods block, connect when they need to, and raise `StoreError`. `changes` has a thread of its own."""

    def append(self, pages: Sequence[Append]) -> bool:
        """Store each page that follows its head, and say whether all were stored."""

    def create(self, pages: Sequence[Append], meta_of: str) -> None:
        """Store a whole log in one step, with the meta of the key `meta_of`. Do nothing if its own key is taken."""

    def read(self, queries: Sequence[Read]) -> list[tuple[Head, list[Page]]]:
        """Answer each query. A page that is longer than `LARGE_PAGE` comes with empty `data`."""

    def read_data(self, key: str, page: Page) -> str | None:
        """Give the data of a page that `read` left empty, or `None` if it has been deleted since."""

    def find(self, queries: Sequence[Find]) -> list[tuple[int, int] | None]: ...

    def renew(self, leases: Sequence[Renew]) -> None: ...

    def delete(self, key: str) -> None: ...

    def merge_meta(self, key: str, name: str, meta: str) -> None:
        """Merge a JSON object of strings into a head's meta. A missing head is made, with no pages."""

    def read_meta(self, keys: Sequence[str]) -> list[str]: ...

    def names(self) -> list[str]: ...

    def count_names(self, prefix: str, most: int) -> int:
        """Count the names that start with `prefix`, but stop at `most`."""

    def browse(self, query: Browse, are_few: bool) -> list[tuple[str, int, int, str]]:
        """Give the name, `created`, `updated` and meta of each. If the matches `are_few`, sort them all."""

    def swap(self, change: Swap) -> bool:
        """Replace the row, and say whether this call did."""

    def read_budget(self, key: str) -> str | None:
        """Give the data of a budget's row."""

    def close(self) -> None: ...

    def changes(self, watched: Callable[[], Collection[str]]) -> Iterable[tuple[str, str]]:
        """Wait a moment, and give the key and stamp of each watched head that another connection may have changed."""

    def stop_listening(self) -> None: ...
