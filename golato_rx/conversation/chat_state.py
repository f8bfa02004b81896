"""The controls in a log, which are all its items that are not events, and the state that they add up to."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, get_args

from typing_extensions import TypeIs

from golato_rx.conversation.inputs import Input, Stop
from golato_rx.conversation.outcomes import Carried, Ended, Taken
from golato_rx.conversation.waiting_calls import decisions_in
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import Message, ToolMessage, UserMessage, Waiting
from golato_rx.values.results import Result
from golato_rx.values.waiting import waiting_in


@dataclass(frozen=True, slots=True)
class RequestSettings:
    """What a stored request holds beside its messages, so that each run does not repeat the system prompt."""

    data: Json


@dataclass(frozen=True, slots=True)
class Takeover:
    """A new owner is about to go on.

    `progress` is how many responses and calls the run has finished, and `count` how many takeovers there have been
    since that last changed.
    """

    count: int = 0
    progress: int = 0


@dataclass(frozen=True, slots=True)
class HandBack:
    """The owner left in good order, so the next takeover is not counted against the run."""


@dataclass(frozen=True, slots=True)
class Reset:
    """The history becomes `history`, nothing waits, and the inputs of the `dropped` pages leave the queue.

    A rewind sets `position` to that of its message, and readers see a `Rewound`. A fork ends on one without.
    """

    position: int | None
    history: tuple[Message, ...]
    dropped: tuple[int, ...]
    undone: tuple[int, int]  # The first and the last position that it takes back.
    last_prompt: int | None
    left_out: int = 0  # As in `Carried`.


@dataclass(frozen=True, slots=True)
class OpenRun:
    """What the controls say of the run under way."""

    began: float | None
    # The messages that its stored events refer to and do not repeat: the history before it, and then its prompt.
    known: tuple[Message, ...]


class ChatState(NamedTuple):
    """The state of a conversation, but for the events of a run under way.

    As a control it is a snapshot, from which a reader can start. A log's first page begins with one.
    """

    carried: Carried = Carried()
    queue: tuple[Input, ...] = ()  # The inputs that were waiting when the last run ended.
    arrivals: tuple[Input | Stop, ...] = ()  # Those that have come since.
    settings: Json | None = None
    last_prompt: int | None = None  # The position of the last message that started a run, or 0, or `None` if unknown.
    undone: tuple[tuple[int, int], ...] = ()  # The ranges of positions that rewinds have taken back.
    # A snapshot leaves out the rest, since the run that follows it sets them.
    run: OpenRun | None = None
    result: Result[Any] | None = None  # That of the last run.
    takeover: Takeover = Takeover()
    was_handed_back: bool = False
    must_give_up: bool = False  # The last run was told to stop, and paused before it heard that.

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (*self.queue, *[each for each in self.arrivals if isinstance(each, Input)])

    @property
    def is_paused(self) -> bool:
        """Whether calls wait, and nothing has been accepted that gives them up."""
        gives_up = self.must_give_up or any(isinstance(each, Stop) or each.is_message for each in self.arrivals)
        is_urgent = any(each.on_busy != "queue" for each in self.queue)
        return self.run is None and bool(self.carried.pending) and not (gives_up or is_urgent)

    @property
    def undecided(self) -> tuple[Waiting, ...]:
        """The calls that wait and have no decision yet."""
        decided = decisions_in(self.inputs)
        return tuple([each for each in self.carried.pending if each.call.id not in decided]) if self.is_paused else ()

    @property
    def is_seed(self) -> bool:
        """Whether nothing has happened yet."""
        return self.run is None and self.result is None and not (self.undone or self.inputs)

    def queued_message(self, position: int) -> Input | None:
        """Give the message at that position, if no run has taken it yet."""
        return next((each for each in self.inputs if each.is_message and each.position == position), None)

    def input_of(self, page: int) -> Input | None:
        return next((each for each in self.inputs if each.page == page), None)

    def after(self, control: "Control") -> "ChatState":
        """Give the state that follows one more control."""
        match control:
            case ChatState():
                return control._replace(result=self.result)
            case RequestSettings(data):
                return self._replace(settings=data)
            case Stop() if not (self.run or self.inputs or self.carried.pending):
                return self  # It came too late for its run, and must not stop the next.
            case Input() | Stop():
                return self._replace(arrivals=(*self.arrivals, control))
            case Takeover():
                return self._replace(takeover=control, was_handed_back=False)
            case HandBack():
                return self._replace(was_handed_back=True)
            case Taken():
                return self._after_taking(control)
            case Ended() if control.is_rejection:
                return self._replace(run=None)
            case Ended():
                state = self._between_runs(self.carried.after(control), self.inputs, control.result)
                was_stopped = any(isinstance(each, Stop) for each in self.arrivals)
                return state._replace(must_give_up=True) if state.carried.pending and was_stopped else state
            case Reset():
                return self._after_reset(control)

    def _after_taking(self, taken: Taken) -> "ChatState":
        run, last_prompt, input = self.run, self.last_prompt, self.input_of(taken.page)
        if run is None:
            run = OpenRun(taken.time, self.carried.history)
            if input is not None and isinstance(input.content, UserMessage):
                last_prompt = input.position
                run = run if taken.time is None else OpenRun(taken.time, (*run.known, input.content))
        queue = tuple([each for each in self.queue if each is not input])
        arrivals = tuple([each for each in self.arrivals if each is not input])
        return self._replace(queue=queue, arrivals=arrivals, last_prompt=last_prompt, run=run)

    def _after_reset(self, reset: Reset) -> "ChatState":
        queue = tuple([each for each in self.inputs if each.page not in reset.dropped])
        result = None if self.carried.pending else self.result
        state = self._between_runs(self.carried.rewound_to(reset.history, reset.left_out), queue, result)
        earlier = [each for each in self.undone if each[0] < reset.undone[0]]  # The new range holds the others.
        return state._replace(last_prompt=reset.last_prompt, undone=(*earlier, reset.undone))

    def _between_runs(self, carried: Carried, queue: tuple[Input, ...], result: Result[Any] | None) -> "ChatState":
        return ChatState(carried, queue, (), self.settings, self.last_prompt, self.undone, result=result)


Control: TypeAlias = ChatState | RequestSettings | Input | Stop | Takeover | HandBack | Taken | Ended | Reset
_CONTROL_TYPES = frozenset(get_args(Control))


def is_control(item: object) -> TypeIs[Control]:
    return type(item) in _CONTROL_TYPES


def first_state(seed: tuple[Message, ...]) -> ChatState:
    # A history does not say which calls need approval, so only those that have begun are known to wait.
    pending = waiting_in(seed) if seed and isinstance(seed[-1], ToolMessage) else ()
    return ChatState(Carried(seed, pending), last_prompt=0)
