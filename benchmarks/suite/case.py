"""What one measurement asks of a client and of the server."""

import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypeVar

Wire: TypeAlias = Literal["chat", "responses", "anthropic", "gemini"]
Operation: TypeAlias = Callable[[], Any]  # Sync or async. It gives what the client read, for checking.
T = TypeVar("T")

KEY = "not-a-real-key"
MODELS: dict[Wire, str] = {
    "chat": "gpt-4.1-mini",
    "responses": "gpt-4.1-mini",
    "anthropic": "claude-sonnet-5-6",
    "gemini": "gemini-2.5-flash",
}


@dataclass(frozen=True)
class Case:
    task: str  # The function of each client module that builds the operation.
    reply: str = "text"  # The entry of `replies.REPLIES` that the server plays.
    count: int = 20  # How long that reply is.
    size: int = 0  # How large the task's input is.
    wire: Wire = "chat"
    operations: int = 1
    concurrency: int = 1
    delivery: Literal["burst", "paced", "stamped", "held", "refused"] = "burst"
    pace: float = 0.05  # Seconds between the deltas of a paced or stamped reply.
    tls: bool = False

    @property
    def items(self) -> int:
        """How many rows or requests an operation has. Given as `size`, the warm-up has them all too."""
        return self.size or self.count

    def warm_up(self) -> Self:
        """The same input with a short reply, once on each connection."""
        return replace(self, count=min(self.count, 2), operations=self.concurrency, delivery="burst")


@dataclass
class Job:
    """What a client builds its operation from. `cleanup` is unwound after the measurement."""

    client: str
    case: Case  # The one being played, which is the warm-up's while that runs.
    url: str
    cleanup: AsyncExitStack

    @property
    def model(self) -> str:
        return MODELS[self.case.wire]

    def folder(self) -> Path:
        return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))

    def prebuilt(self, make: Callable[[int], T]) -> Callable[[], T]:
        """Makes the inputs of the case and of its warm-up now, and gives that of the one being played."""
        made = {items: make(items) for items in {self.case.items, self.case.warm_up().items}}
        return lambda: made[self.case.items]
