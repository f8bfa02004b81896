"""The inputs that no run has taken yet, and the rule for which goes next."""

from collections import deque
from collections.abc import Sequence

from golato_rx.conversation.inputs import Input
from golato_rx.conversation.waiting_calls import decisions_in
from golato_rx.values.messages import Waiting


class InputQueue:
    """Holds inputs in their order, with the messages that steer or interrupt ahead of the rest.

    `accepted` has the decisions that were found to fit the calls that wait now.
    """

    def __init__(self) -> None:
        self.urgent: deque[Input] = deque()
        self.accepted: list[Input] = []
        self._rest: deque[Input] = deque()

    @property
    def has_interruption(self) -> bool:
        return any(each.on_busy == "interrupt" for each in self.urgent)

    @property
    def unchecked_decisions(self) -> list[Input]:
        return [each for each in self._rest if not each.is_message]

    def add(self, input: Input) -> None:
        self._part_for(input).append(input)

    def remove(self, input: Input) -> None:
        (self.accepted if input in self.accepted else self._part_for(input)).remove(input)

    def next(self, pending: Sequence[Waiting], may_give_up: bool) -> Input | None:
        """Give the input that starts the next run.

        While calls are `pending`, that is the decision that completes the set. Without one, it is a message that
        steers or interrupts, or any message if those `may_give_up` the calls.
        """
        if pending:
            if decisions_in(self.accepted).keys() >= {each.call.id for each in pending}:
                return self.accepted[-1]
            if not (may_give_up or self.urgent):
                return None
        return next(iter(self.urgent or self._rest), None)

    def _part_for(self, input: Input) -> deque[Input]:
        return self._rest if input.on_busy == "queue" else self.urgent
