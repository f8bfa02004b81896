"""A conversation in a store."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, Unpack

from reactivex import Observable

from golato_rx.conversation.controls import ChatState, Control, dump_control
from golato_rx.conversation.inputs import Decisions, Input, OnBusy, Stop, check_on_busy
from golato_rx.conversation.log import END, Deleted, Log
from golato_rx.conversation.logged import ConversationStatus, History, Logged
from golato_rx.conversation.open_store import OpenStore
from golato_rx.conversation.pages import as_logged, as_received
from golato_rx.conversation.queries import history_until, result_of
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.store import Store, opened
from golato_rx.conversation.stores.database import Append, Head
from golato_rx.conversation.stores.watches import Watch
from golato_rx.conversation.supervisor import Supervisor
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import from_async
from golato_rx.runs.params import Params
from golato_rx.values.checks import check_count, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import UserMessage, user
from golato_rx.values.results import Err, Ok, Result

_MakeControl = Callable[[Log, Head], Awaitable[Control | None]]


class Conversation:
    """`converse` over a stored log of events. It is a cheap handle: make one for each web request, in any process.

    A run uses the model and parameters of whichever handle owns it, so they must follow from `id`, and not from the
    caller. `messages` seeds an empty log. A run outlives the call that started it, on that call's event loop.
    """

    def __init__(self, model: Model, id: str, *, store: Store, output: Any = None, **params: Unpack[Params]) -> None:
        require(isinstance(id, str) and id, "a conversation's id", "text", id)
        require(isinstance(store, Store), "store", "a gx.Store", store)
        self.id, self._store, self._setup = id, store, RunSetup.checked(model, output, params)

    async def send(self, prompt: str | UserMessage, *, on_busy: OnBusy = "queue", id: str | None = None) -> int:
        """Store a message, and give its position. With an `id` that was sent before, give that message's instead."""
        require(isinstance(prompt, str | UserMessage), "prompt", "text or gx.user(...)", prompt)
        require(isinstance(id, str | None), "a message's id", "text", id)
        check_on_busy(on_busy)
        message, position = user(prompt) if isinstance(prompt, str) else prompt, 0

        async def entry(log: Log, head: Head) -> Input | None:
            nonlocal position
            known = await log.position_of(id) if id is not None and head.number else None
            position = known or head.position + 1
            return None if known else Input(message, on_busy, head.number + 1, position, id)

        await self._accept(entry, id, may_guess=id is None)
        return position

    async def decide(self, decisions: Decisions) -> None:
        """Answer the approval that waits. If none does, as after an earlier answer, this is an `OptionsError`."""
        require(isinstance(decisions, Mapping) and decisions, "decisions", "a dict by call id", decisions)
        decisions = dict(decisions)

        async def entry(log: Log, head: Head) -> Input:
            state = (await log.latest(head))[1].cursor.state if head.number else ChatState(self._setup.seed)
            if not state.can_take_decisions:
                raise OptionsError("no approval waits: the conversation has gone on")
            self._setup.run(state.history, decisions)  # Refuses a decision for a call that does not wait.
            return Input(decisions, page=head.number + 1)

        await self._accept(entry)

    async def stop(self) -> None:
        """Cancel the run, in whichever process it is. Queued messages stay, and run next. When idle it does nothing."""

        async def entry(_: Log, head: Head) -> Stop | None:
            return None if head.owner is None else Stop()

        await self._accept(entry)

    async def resume(self) -> None:
        """Take over a run whose process has gone, now or as soon as its lease passes. This does not wait for it."""

        async def entry(*_: object) -> None:
            return None

        await self._accept(entry)

    async def result(self, of: int | None = None) -> Result[Any] | None:
        """Wait until nothing runs or is ready to, and give the last run's result, or `None` if there was none.

        With `of`, a position that `send` gave, wait only for the run that takes that message.
        """
        store = opened(self._store)
        log = store.log(self.id)
        with log.watch() as watch, contextlib.suppress(Deleted):
            if of is not None:
                check_count("of", of)
                return self._setup.parsed(await result_of(log, of, watch, lambda: self._keep(store, watch)))
            watch.wants_news = False
            while True:
                if (supervisor := store.supervisor_of(self.id)) is not None:
                    supervisor.waiters.add(watch)
                elif (head := await log.head()).owner is None:
                    head, reader = await log.latest(head)
                    if head.owner is None:
                        return (last := reader.cursor.state.result) and self._setup.parsed(last)
                supervisor = supervisor or self._keep(store, watch)
                while (
                    supervisor is None or not supervisor.task.done()
                ):  # With none, the store is closing, and `wait` raises.
                    await watch.wait()
        return None

    async def history(self, until: int | None = None) -> History:
        """Every message that runs have taken or added, whatever was compacted. With `until`, as of that position."""
        if until is not None:
            check_count("until", until, minimum=0)
        messages = await history_until(opened(self._store).log(self.id), END if until is None else until)
        return History(self._setup.seed) if messages is None else messages

    async def status(self) -> ConversationStatus:
        """Whether a run is under way, where in the log it began, and which messages wait."""
        head, reader = await opened(self._store).log(self.id).latest()
        queued = tuple([as_received(each) for each in reader.cursor.state.inputs if each.is_message])
        run_after = head.position if reader.run_after is None else reader.run_after
        return ConversationStatus(head.position, head.owner is not None, run_after, queued)

    def events(self, after: int = 0) -> Observable[Logged]:
        """The log after that position: the past, then live, with no gap or repeat. It completes on `delete`."""
        check_count("after", after, minimum=0)

        async def entries() -> AsyncIterator[Logged]:
            log = opened(self._store).log(self.id)
            with log.watch() as watch, contextlib.suppress(Deleted):
                watch.shows_events = True
                async for _, page, items in log.follow(*await log.open(after), watch):
                    for each in as_logged(page, items):
                        if each.position > after:
                            yield self._parsed(each)

        return from_async(entries)

    async def delete(self) -> None:
        """Stop the run, complete the watchers, and remove all of the conversation."""
        store = opened(self._store)
        log = store.log(self.id)
        async with log.lock:
            await store.client.delete(log.key)
            await store.leave(0, only=self.id)
            log.remember(None)

    def _parsed(self, entry: Logged) -> Logged:
        return replace(entry, event=self._setup.parsed(entry.event)) if isinstance(entry.event, (Ok, Err)) else entry

    def _keep(self, store: OpenStore, waiter: Watch) -> Supervisor | None:
        if (supervisor := store.keep(self.id, self._setup)) is not None:
            supervisor.waiters.add(waiter)
        return supervisor

    async def _accept(self, entry: _MakeControl, id: str | None = None, may_guess: bool = False) -> None:
        """`may_guess` if `entry` always makes one, so that the store will say when the head was out of date."""
        store = opened(self._store)
        await store.to_the_end(self._append(store, entry, id, may_guess))

    async def _append(self, store: OpenStore, entry: _MakeControl, id: str | None, may_guess: bool) -> None:
        """Add to the log what `entry` makes of its head, and see to it that any work gets done."""
        log, has_work, claimed = store.log(self.id), False, None
        try:
            async with log.lock:
                guess = log.idle_head() if may_guess else None
                while True:
                    head, guess = guess or await log.head(), None
                    has_work = head.owner is not None
                    new = await entry(log, head)
                    if new is None and (head.is_held or not has_work):
                        return
                    entries = [] if new is None else [new] if head.number else [ChatState(self._setup.seed), new]
                    if await log.append(page := self._page(store, log, head, entries, id)):
                        log.note(head, page, entries)
                        claimed, has_work = None if has_work else page.head_after(head), True
                        return
        finally:
            if has_work:
                store.keep(self.id, self._setup, claimed)

    def _page(self, store: OpenStore, log: Log, head: Head, entries: list[Control], id: str | None) -> Append:
        """It takes the lease too, unless that is held."""
        written = [(each, dump_control(each)) for each in entries]
        if head.is_held:
            return log.page(head, written, head.owner, None, id)
        return log.page(head, written, head.owner_for(store.owner_id), 0 if store.is_closing else log.lease, id)
