"""The inputs that no run has taken yet, and the rule for which goes next."""

from collections import deque

from golato_rx.conversation.inputs import Input


class InputQueue:
    """Holds inputs in their order, with the messages that steer or interrupt ahead of the rest."""

    def __init__(self) -> None:
        self.urgent: deque[Input] = deque()
        self._rest: deque[Input] = deque()

    @property
    def has_interruption(self) -> bool:
        return any(each.on_busy == "interrupt" for each in self.urgent)

    def add(self, input: Input) -> None:
        self._part_for(input).append(input)

    def remove(self, input: Input) -> None:
        self._part_for(input).remove(input)

    def next(self, awaits_decision: bool, may_give_up: bool) -> Input | None:
        """Give the input that starts the next run. While calls wait, a queued message goes only if it `may_give_up`."""
        if awaits_decision:
            if decisions := next((each for each in self._rest if not each.is_message), None):
                return decisions
            if not (may_give_up or self.urgent):
                return None
        return next(iter(self.urgent or self._rest), None)

    def _part_for(self, input: Input) -> deque[Input]:
        return self._rest if input.on_busy == "queue" else self.urgent
