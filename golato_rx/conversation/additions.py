"""What each call of a `Conversation` adds to its log."""

from golato_rx.conversation.appending import Addition, MakeAddition
from golato_rx.conversation.chat_state import ChatState, Control, first_state
from golato_rx.conversation.inputs import Decisions, Input, OnBusy, Stop
from golato_rx.conversation.log import Log
from golato_rx.conversation.pages import PageReader, PageWriter, position_of_last_message
from golato_rx.conversation.rewinds import RewindPoint, find_point, last_prompt, require_point, write_rewind
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.stores.database import Head
from golato_rx.conversation.waiting_calls import about_to_wait, check_fit, decisions_in
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import UserMessage


class Additions:
    """Works out one call's page from the head of the log. Afterwards, `position` is that of the call's message."""

    def __init__(self, setup: RunSetup, sender: str) -> None:
        self.position = 0
        self._setup, self._sender = setup, sender
        self._reader: PageReader | None = None  # A second try reads on from where the first one stopped.

    def message(self, message: UserMessage, on_busy: OnBusy, id: str | None) -> MakeAddition:
        async def make(log: Log, head: Head) -> Addition:
            if id is not None and head.number and (position := await self._position_of(log, id)):
                self.position = position
                return Addition(head)
            return self._adding(head, self._input(head.number + 1, head.position + 1, message, on_busy, id))

        return make

    def decisions(self, decisions: Decisions) -> MakeAddition:
        async def make(log: Log, head: Head) -> Addition:
            head, reader = await self._latest(log, head)
            state = reader.state if head.number else first_state(self._setup.seed)
            earlier = decisions_in(state.inputs)
            if state.run is not None:
                check_fit(
                    decisions, {id: each for id, each in about_to_wait(reader.run.events).items() if id not in earlier}
                )
            elif state.undecided or state.is_seed:
                self._setup.check_decisions(state.carried, decisions, earlier)
            else:
                raise OptionsError("no call waits for a decision: the conversation has gone on")
            addition = self._adding(head, self._input(head.number + 1, head.position + 1, decisions))
            return addition._replace(leaves_work=all(each.call.id in decisions for each in state.undecided))

        return make

    async def stop(self, log: Log, head: Head) -> Addition:
        if head.owner is None:
            head, reader = await self._latest(log, head)
            if head.owner is None and not (reader.state if head.number else first_state(self._setup.seed)).is_paused:
                return Addition(head)
        return self._adding(head, Stop())

    async def nothing(self, log: Log, head: Head) -> Addition:
        return Addition(head)

    def rewind(self, position: int) -> MakeAddition:
        async def make(log: Log, head: Head) -> Addition:
            head, reader = await self._latest(log, head)
            return self._rewinding(head, reader, await require_point(log, head, reader.state, position), None)

        return make

    def edit(self, position: int, message: UserMessage, on_busy: OnBusy, id: str | None) -> MakeAddition:
        async def make(log: Log, head: Head) -> Addition:
            head, reader = await self._latest(log, head)
            point = await require_point(log, head, reader.state, position)
            return self._rewinding(head, reader, point, Input(message, on_busy, id=id))

        return make

    async def regenerate(self, log: Log, head: Head) -> Addition:
        head, reader = await self._latest(log, head)
        point = await require_point(log, head, reader.state, await last_prompt(log, reader.state))
        return self._rewinding(head, reader, point, Input(point.message.content, id=point.message.id))

    async def _latest(self, log: Log, head: Head | None) -> tuple[Head, PageReader]:
        head, self._reader = await log.latest(head, self._reader)
        return head, self._reader

    async def _position_of(self, log: Log, id: str) -> int | None:
        """Give the position of the message that has this id, unless it was taken back."""
        if (page := await log.page_of(id)) is None:
            return None
        position, (head, reader) = position_of_last_message(page), await self._latest(log, None)
        was_rewound_since = reader.state.undone and reader.state.undone[-1][1] >= position
        return None if was_rewound_since and not await find_point(log, head, reader.state, position) else position

    def _input(
        self,
        page: int,
        position: int,
        content: UserMessage | Decisions,
        on_busy: OnBusy = "queue",
        id: str | None = None,
    ) -> Input:
        self.position = position
        return Input(content, on_busy, page, position, id, self._sender)

    def _adding(self, head: Head, control: Input | Stop) -> Addition:
        controls: list[Control] = [control] if head.number else [first_state(self._setup.seed), control]
        return Addition(head, PageWriter(ChatState()).write(controls))

    def _rewinding(self, head: Head, reader: PageReader, point: RewindPoint, then: Input | None) -> Addition:
        writer = PageWriter(reader.state)
        written = write_rewind(reader, point, writer)
        if then is not None:
            position = head.position + len(written) + 1
            written += writer.write([self._input(head.number + 1, position, then.content, then.on_busy, then.id)])
        return Addition(head, written, ends_run=True, leaves_work=bool(writer.state.inputs))
