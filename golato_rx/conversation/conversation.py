"""A conversation in a store."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from typing import Any, Generic, Unpack, overload

from reactivex import Observable
from typing_extensions import TypeForm, TypeVar

from golato_rx.conversation.additions import Additions
from golato_rx.conversation.appending import MakeAddition, append
from golato_rx.conversation.chat_state import first_state
from golato_rx.conversation.forks import fork_pages
from golato_rx.conversation.inputs import Decisions, OnBusy, check_on_busy
from golato_rx.conversation.log import END, Deleted
from golato_rx.conversation.logged import ConversationStatus, History, Logged
from golato_rx.conversation.open_store import OpenStore
from golato_rx.conversation.pages import as_received
from golato_rx.conversation.queries import history_until, result_of
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.store import Store, opened
from golato_rx.conversation.stores.watches import Watch
from golato_rx.conversation.supervisor import Supervisor
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import from_async
from golato_rx.runs.params import Params
from golato_rx.values.checks import check_count, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import AssistantMessage, UserMessage, user
from golato_rx.values.results import Err, Ok, Result

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True, default=Any)


class Conversation(Generic[T_co]):
    """A chat whose events are kept in a `Store`. It is a cheap handle: make one for each web request, in any process.

    Any handle with this `id` may be the one that runs a turn. So the model and the parameters must depend only on `id`,
    and not on who is calling. `messages` is the history with which a new conversation starts. A run goes on after the
    call that started it has returned, on that call's event loop.
    """

    @overload
    def __init__(
        self: Conversation[AssistantMessage],
        model: Model,
        id: str,
        *,
        store: Store,
        output: None = None,
        **params: Unpack[Params],
    ) -> None: ...
    @overload
    def __init__(
        self: Conversation[Any],
        model: Model,
        id: str,
        *,
        store: Store,
        output: dict[str, Any],
        **params: Unpack[Params],
    ) -> None: ...
    @overload
    def __init__(
        self: Conversation[T], model: Model, id: str, *, store: Store, output: TypeForm[T], **params: Unpack[Params]
    ) -> None: ...
    def __init__(self, model: Model, id: str, *, store: Store, output: Any = None, **params: Unpack[Params]) -> None:
        require(isinstance(id, str) and id, "a conversation's id", "text", id)
        require(isinstance(store, Store), "store", "a gx.Store", store)
        self.id, self._store, self._setup = id, store, RunSetup.checked(model, output, params)

    async def send(
        self,
        prompt: str | UserMessage,
        *,
        on_busy: OnBusy = "queue",
        id: str | None = None,
        replaces: int | None = None,
    ) -> int:
        """Store a message for the model to answer, and give its position in the conversation's log.

        If a message with this `id` was sent before, nothing is stored, and that one's position is given. With
        `replaces`, the message at that position is first taken back as by `rewind`, in the same write.
        """
        require(isinstance(prompt, str | UserMessage), "prompt", "text or gx.user(...)", prompt)
        require(isinstance(id, str | None), "a message's id", "text", id)
        check_on_busy(on_busy)
        message, additions = user(prompt) if isinstance(prompt, str) else prompt, self._additions()
        if replaces is None:
            await self._append(additions.message(message, on_busy, id), may_guess=id is None)
        else:
            check_count("replaces", replaces)
            await self._append(additions.edit(replaces, message, on_busy, id))
        return additions.position

    async def decide(self, decisions: Decisions) -> None:
        """Store decisions on calls that wait. The run goes on once each of those calls has one.

        An answer may also be for a call that is still running. Any other id, or a repeat, is an `OptionsError`.
        """
        require(
            isinstance(decisions, Mapping) and decisions, "decisions", "a dict with at least one call id", decisions
        )
        await self._append(self._additions().decisions(dict(decisions)))

    async def stop(self) -> None:
        """Cancel the run, in whichever process it is, or give up the calls that wait. Queued messages run next."""
        await self._append(self._additions().stop)

    async def resume(self) -> None:
        """Take over a run whose process has gone, now or as soon as its lease passes. This does not wait for it."""
        await self._append(self._additions().nothing)

    async def rewind(self, position: int) -> None:
        """Take back the message at `position`, with all that followed it and all that is queued behind it.

        `position` is what `send` gave. Any run is stopped, and no call waits afterwards. The log keeps every entry, and
        gains a `Rewound`.
        """
        check_count("position", position)
        await self._append(self._additions().rewind(position))

    async def regenerate(self) -> int:
        """Take back the last prompt and send it again, in one write, and give its new position."""
        additions = self._additions()
        await self._append(additions.regenerate)
        return additions.position

    async def fork(self, id: str, before: int | None = None) -> Conversation[T_co]:
        """Copy the conversation to a new `id`, whole or as `rewind(before)` would leave it, and give the copy's handle.

        The copy keeps the positions and the `meta`. Nothing waits, runs or is queued in it.
        """
        require(isinstance(id, str) and id, "a conversation's id", "text", id)
        if before is not None:
            check_count("before", before)
        store = opened(self._store)
        source, target, pages = store.log(self.id), store.log(id), None
        while pages is None:
            with contextlib.suppress(Deleted):
                pages = await fork_pages(source, target, self._setup.seed, before)
        if not await store.client.create(pages, meta_of=source.key):
            raise OptionsError(f"a conversation with the id {id!r} exists already")
        handle = copy.copy(self)
        handle.id = id
        return handle

    async def set_meta(self, /, **values: object) -> None:
        """Merge JSON data, such as a title or an owner, into the `meta` that `status` and `Store.list` give."""
        store = opened(self._store)
        await store.client.merge_meta(store.log(self.id).key, self.id, values)

    async def result(self, of: int | None = None) -> Result[T_co] | None:
        """Wait until no run is under way or about to begin, and give the last run's result, or `None` if none ran.

        `of` is a position that `send` gave. With it, this waits only for the run that answers that message. A paused
        run's result is forgotten when a rewind or a fork gives up its calls.
        """
        store = opened(self._store)
        log = store.log(self.id)
        with log.watch() as watch, contextlib.suppress(Deleted):
            if of is not None:
                check_count("of", of)
                if (supervisor := store.supervisor_of(self.id)) is not None:
                    supervisor.waiters.add(watch)  # It may fail while the log is being read, and must say why.
                return self._setup.parsed(await result_of(log, of, watch, lambda: self._supervise(store, watch)))
            watch.wants_news = False  # Only the end of the supervisor wakes it.
            while True:
                if (supervisor := store.supervisor_of(self.id)) is not None:
                    supervisor.waiters.add(watch)
                elif (head := await log.head()).owner is None:
                    head, reader = await log.latest(head)
                    if head.owner is None:
                        return (last := reader.state.result) and self._setup.parsed(last)
                supervisor = supervisor or self._supervise(store, watch)
                # If there is none, the store is closing, and `wait` raises.
                while supervisor is None or not supervisor.task.done():
                    await watch.wait()
        return None

    async def history(self, until: int | None = None) -> History:
        """Give all the messages so far, even those that `compact` has summarised, or only those up to `until`.

        `until` is a position in the log. Messages that are still queued are left out.
        """
        if until is not None:
            check_count("until", until, minimum=0)
        messages = await history_until(opened(self._store).log(self.id), END if until is None else until)
        return History(self._setup.seed) if messages is None else messages

    async def status(self) -> ConversationStatus:
        """Say whether a run is under way, where in the log it began, and which messages and calls wait."""
        log = opened(self._store).log(self.id)
        head, reader = await log.latest()
        meta = await log.client.read_meta(log.key)
        state = reader.state if head.number else first_state(self._setup.seed)
        queued = tuple([as_received(each) for each in state.inputs if each.is_message])
        run_after = head.position if reader.run.after is None else reader.run.after
        return ConversationStatus(head.position, head.owner is not None, run_after, queued, state.undecided, meta)

    def events(self, after: int = 0) -> Observable[Logged]:
        """Give the log's entries after the position `after`: first the stored ones, and then new ones as they come.

        No entry is missed or repeated. The observable completes when the conversation is deleted.
        """
        check_count("after", after, minimum=0)

        async def entries() -> AsyncIterator[Logged]:
            log = opened(self._store).log(self.id)
            with log.watch() as watch, contextlib.suppress(Deleted):
                watch.shows_events = True
                reader, first = await log.open(after)
                async for _, page in log.pages(reader, first, watch):
                    for each in reader.read(page):
                        if each.logged is not None and each.logged.position > after:
                            yield self._parsed(each.logged)

        return from_async(entries)

    async def delete(self) -> None:
        """Stop any run, complete the observables of `events`, and remove the whole conversation."""
        await opened(self._store).delete(self.id)

    def _parsed(self, entry: Logged) -> Logged:
        return replace(entry, event=self._setup.parsed(entry.event)) if isinstance(entry.event, (Ok, Err)) else entry

    def _supervise(self, store: OpenStore, waiter: Watch) -> Supervisor | None:
        if (supervisor := store.supervise(self.id, self._setup)) is not None:
            supervisor.waiters.add(waiter)
        return supervisor

    def _additions(self) -> Additions:
        return Additions(self._setup, opened(self._store).owner_id)

    async def _append(self, make: MakeAddition, may_guess: bool = False) -> None:
        await append(opened(self._store), self.id, self._setup, make, may_guess)
