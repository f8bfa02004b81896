"""What `Turns` notes of one run's events, to work out what the run leaves for the next."""

from golato_rx.conversation.outcomes import Ended
from golato_rx.conversation.refusals import has_response, refused_prompts, without, without_content
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.errors import GolatoError
from golato_rx.values.messages import Message, ToolMessage, ToolResult, UserMessage
from golato_rx.values.results import Err, Ok

_NOTED = frozenset({ev.RunStart, ev.Feedback, ev.ToolExecComplete, ev.Nested, ev.Stopped, ev.Failed})


class RunRecord:
    """The fold of a run's events, with the few facts about them that a `RunState` does not keep."""

    def __init__(self) -> None:
        self.state = RunState()
        self.is_ending = False
        self.prompts: list[Message] = []  # The run's prompt and its steering messages.
        self.waiting: dict[str, ToolResult] = {}  # The placeholders of its calls that wait, by call id.
        self._began_from: tuple[Message, ...] = ()
        self._inner_error: GolatoError | None = None

    def add(self, event: ev.Event) -> None:
        self.state.add(event)
        if type(event) not in _NOTED:
            return
        match event:
            case ev.Nested(event=Err(error)):
                self._inner_error = error
            case ev.RunStart(history, messages):
                self._began_from, self.prompts = history, [each for each in messages if isinstance(each, UserMessage)]
            case ev.Feedback(message, is_steering=True):
                self.prompts.append(message)
            case ev.ToolExecComplete(id, _, result) if result.waiting:
                self.waiting[id] = result
            case ev.Stopped() | ev.Failed():
                self.is_ending = True

    def ended(self, was_recovering: bool) -> Ended:
        """Give the run's result, and the history that the next run begins from. It leaves out what was refused."""
        result = self.state.result()
        history = result.history
        if was_recovering and self.prompts and not has_response(result.messages):
            history = (*self._began_from, *result.messages)  # The provider has answered nothing that `Recovery` tried.
        if isinstance(result, Err) and result.error is self._inner_error:
            return Ended(result, history)  # The failure of a summariser or the like is no verdict on the prompt.
        if refused := refused_prompts(result, self.prompts, has_sent=self.state.step > 0):
            return Ended(result, without(history, result.messages[refused[0] :]), refused)
        is_filtered = isinstance(result, Ok) and not has_response([result.final])
        if is_filtered and len(history) > 1 and isinstance(results := history[-2], ToolMessage):
            # A filter answered these results with an empty response. That is no error, so `Recovery` would not act.
            history = (*history[:-2], without_content(results))
        return Ended(result, history)
