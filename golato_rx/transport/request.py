"""An HTTP request, before and after it has an address and credentials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from golato_rx.values.quick_init import quick_init


@quick_init
@dataclass(frozen=True, slots=True)
class HttpRequest:
    """A call below a model's `base_url`. `path` starts with `/`, is sent as it is quoted, and may have a query.

    `content` is the body in pieces, so that a large one need never be joined.
    """

    method: str
    path: str
    content: Sequence[bytes] = field(default=(), repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)

    @property
    def body(self) -> bytes:
        return b"".join(self.content)


@dataclass(slots=True, repr=False)
class Outgoing:
    """A request as it goes out, with its whole URL and with header names in lower case."""

    method: str
    url: str
    headers: dict[str, str]
    content: Sequence[bytes]
    may_repeat: bool = True  # False for a call that creates something, which must never be made twice.
    is_sent: bool = False
    is_accepted: bool = False  # The server has begun to answer with a success.
