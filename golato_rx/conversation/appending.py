"""Adding a caller's page to a log that others may be adding to as well."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import copy_context
from typing import NamedTuple

from golato_rx.conversation.chat_state import is_control
from golato_rx.conversation.inputs import CallerContext, Input
from golato_rx.conversation.log import Deleted, Log
from golato_rx.conversation.open_store import OpenStore
from golato_rx.conversation.pages import Written
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.stores.database import Append, Head
from golato_rx.conversation.stores.owner_names import NOBODY, owner_name
from golato_rx.runs.tracing import ConversationSpan, current_parent

_TRIES_BEFORE_STOPPING_THE_OWNER = 2


class Addition(NamedTuple):
    """What a caller wants to store straight after `head`."""

    head: Head
    written: Sequence[Written] = ()
    ends_run: bool = False  # It takes the lease from any owner, which can then store nothing more.
    leaves_work: bool = True  # A run can begin or go on after it, so somebody must have the lease.


# It is given the head, and is called again with a newer one if the log has moved on meanwhile.
MakeAddition = Callable[[Log, Head], Awaitable[Addition]]


async def append(store: OpenStore, id: str, setup: RunSetup, make: MakeAddition, may_guess: bool = False) -> None:
    """Store what `make` gives, and see to it that any work gets done. This goes on if the caller is cancelled.

    With `may_guess`, the first head is the cached one. That is safe only if `make` always gives something to store.
    """
    origin = CallerContext(copy_context(), ConversationSpan(id, current_parent(setup.params.get("span"))))
    await store.shielded(_append(store, store.log(id), setup, make, may_guess, origin))


async def _append(
    store: OpenStore, log: Log, setup: RunSetup, make: MakeAddition, may_guess: bool, origin: CallerContext
) -> None:
    """Try until the page is stored. Even if `make` raises, work that was seen in the log gets a supervisor."""
    has_work, origins, tries = False, {}, 0
    claimed = None  # The head with which this call took an idle conversation's lease, which is no takeover.
    try:
        async with log.lock:
            guess = log.cached_idle_head() if may_guess else None
            while True:
                head, guess, tries = guess or await log.head(), None, tries + 1
                has_work = head.owner is not None
                try:
                    addition = await make(log, head)
                except Deleted:
                    continue
                head, items = addition.head, [each.item for each in addition.written]
                has_work = head.owner is not None
                if not items and (head.is_held or not has_work):
                    return
                if await log.append(page := _page(store, log, addition)):
                    break
                if addition.ends_run and tries >= _TRIES_BEFORE_STOPPING_THE_OWNER:
                    await _take_lease_from_owner(log)
            if addition.ends_run:
                store.abandon_run(log.id)
            else:
                log.cache_after(head, page, list(filter(is_control, items)))
                claimed = None if has_work or page.owner is None else page.head_after(head)
            has_work, origins = page.owner is not None, {each.page: origin for each in items if type(each) is Input}
    finally:
        if has_work and (supervisor := store.supervise(log.id, setup, claimed)) is not None:
            supervisor.origins |= origins


def _page(store: OpenStore, log: Log, addition: Addition) -> Append:
    """Make the page. If it leaves work and nobody holds the lease, it takes the lease too."""
    head, lease = addition.head, 0 if store.is_closing else log.lease
    if not addition.leaves_work and (addition.ends_run or head.owner is None):
        return log.page(head, addition.written, None, 0)
    if addition.ends_run:  # The name is new even if this event loop has the lease, so that its own run ends too.
        return log.page(head, addition.written, owner_name(store.owner_id, head.number), lease)
    if head.is_held:
        return log.page(head, addition.written, head.owner)
    return log.page(head, addition.written, head.owner_for(store.owner_id), lease)


async def _take_lease_from_owner(log: Log) -> None:
    """Stop an owner that adds pages faster than a rewind can be worked out. If the rewind fails, the run is resumed."""
    while (head := await log.head()).owner is not None:
        if await log.append(log.page(head, [], owner_name(NOBODY, head.number), min(log.lease, 1))):
            return
