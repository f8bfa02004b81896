"""What one stage changed in one step. Each edit is carried over to the history, or refused with an `OptionsError`."""

from dataclasses import replace

from golato_rx.loop.part_edits import lost_edit
from golato_rx.loop.text_edits import TEXT_EVENTS, TextEdits
from golato_rx.state.batch import Batch
from golato_rx.values import events as ev
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import AssistantMessage, ToolCall
from golato_rx.values.response_error import with_error

_CALLS_TAKEN = (
    "a stage changed, dropped or repeated tool calls after run_tools had taken them: edit the message of StepComplete "
    "in a flow, or use on_tool_call or approval"
)
_RESULTS_UNPAIRED = "a stage must leave one result for each call in ToolResultsComplete, with its call_id and in order"


class Edits:
    """Compares a step's events as they go into a stage with those that come out. What the stage adds is its own."""

    def __init__(self) -> None:
        self._responses: dict[str, _ResponseEdits] = {}  # By the id of each attempt that began.
        self._entering = _ResponseEdits(None)
        self._leaving: _ResponseEdits | None = self._entering  # It is `None` for a response of the stage's own.
        self._calls_shown: tuple[ToolCall, ...] | None = None
        self._batch: _BatchEdits | None = None
        self._failure_given: ev.Failed | None = None
        self._failure_shown: ev.Failed | None = None

    def before(self, event: ev.Event) -> None:
        """Note an event on its way into the stage."""
        if type(event) in ev.PART_EVENTS:
            self._entering.before(event)
        elif type(event) is ev.StepStart:
            self._entering = self._responses[event.id] = _ResponseEdits(event)
        elif type(event) is ev.StepComplete:
            self._entering.message, self._calls_shown = event.message, ()
        elif type(event) is ev.Failed:
            self._failure_given, self._failure_shown = event, None
        elif type(event) is ev.ToolResultsStart:
            self._batch = _BatchEdits(event)
        elif self._batch is not None:
            self._batch.before(event)

    def after(self, event: ev.Event) -> ev.Event:
        """Give the event to pass on for one that has come out of the stage, or raise `OptionsError`."""
        response = self._leaving
        if type(event) in ev.PART_EVENTS:
            return event if response is None else response.after(event)
        if type(event) is ev.StepStart:
            response = self._leaving = self._responses.get(event.id)
            if response is not None and response.start != event:
                raise OptionsError("a stage changed a response's StepStart: edit the message of StepComplete instead")
        elif type(event) is ev.StepComplete:
            if self._responses.get(event.message.id, response) is not response:
                raise OptionsError("a stage dropped or changed a response's StepStart: pass it on as it is")
            self._calls_shown = event.message.tool_calls if event.message.is_whole else ()
            return event if response is None else response.completed(event)
        elif type(event) is ev.Failed:
            self._failure_shown = event
            if response is not None and response.text.has_edits:
                return replace(event, message=None)  # The loop makes it of what was shown.
            if self._failure_given is not None and event.error is not self._failure_given.error:
                return with_error(event, event.error)
        elif self._batch is not None:
            if type(event) is ev.ToolResultsStart and self._calls_shown not in (None, event.calls):
                raise OptionsError(_CALLS_TAKEN)
            return self._batch.after(event)
        return event

    def error_after(self, error: Exception) -> Exception:
        """Give the error with which the step ends, which is the stage's own if it put that in `Failed`."""
        given, shown = self._failure_given, self._failure_shown
        return shown.error if given and shown and error is given.error else error


class _ResponseEdits:
    """The edits of one response. Those of text are honoured, and others only if the stage edits the message too."""

    def __init__(self, start: ev.StepStart | None) -> None:
        self.start = start
        self.message: AssistantMessage | None = None  # As it went in.
        self.text = TextEdits()
        self._given: list[ev.Event] = []  # The other part events.
        self._shown: list[ev.Event] = []
        self._is_streamed = False  # A stage that lets no part event out has only turned streaming off.
        self._is_complete = False

    def before(self, event: ev.Event) -> None:
        if type(event) in TEXT_EVENTS:
            self.text.before(event)
        else:
            self._given.append(event)

    def after(self, event: ev.Event) -> ev.Event:
        self._is_streamed = True
        if type(event) in TEXT_EVENTS:
            return self.text.after(event)
        self._shown.append(event)
        return event

    def completed(self, event: ev.StepComplete) -> ev.StepComplete:
        if (given := self.message) is None:
            return event
        if self._is_complete:
            raise OptionsError(
                "a stage repeated StepComplete, but a step has one response. To ask again, emit Feedback"
            )
        self._is_complete = True
        if self._is_streamed and (subject := lost_edit(self._given, self._shown, given, event.message)):
            raise OptionsError(
                f"a stage changed the events of a response's {subject}, but the run goes by its message: edit the "
                "message of StepComplete too, in a flow"
            )
        message = self.text.message(given, event.message)
        return event if message is event.message else replace(event, message=message)


class _BatchEdits:
    """The edits of one batch. Those of results are honoured, and those of the calls are refused."""

    def __init__(self, start: ev.ToolResultsStart) -> None:
        self._given, self._shown = Batch(start), Batch(start)
        self._starts: list[ev.Event] = [start]  # Those that have gone in and not come out. Each must, as it is.
        self._completion: ev.ToolResultsComplete | None = None

    def before(self, event: ev.Event) -> None:
        self._given.add(event)
        if type(event) is ev.ToolExecStart:
            self._starts.append(event)
        elif type(event) is ev.ToolResultsComplete:
            self._completion = event

    def after(self, event: ev.Event) -> ev.Event:
        self._shown.add(event)
        if type(event) is ev.ToolResultsStart or type(event) is ev.ToolExecStart:
            if event not in self._starts or self._given.start in self._starts[: self._starts.index(event)]:
                raise OptionsError(_CALLS_TAKEN)
            self._starts.remove(event)
        elif type(event) is ev.ToolResultsComplete and self._completion is not None:
            return self._with_edited_results(self._completion, event)
        return event

    def _with_edited_results(self, given: ev.ToolResultsComplete, shown: ev.ToolResultsComplete) -> ev.Event:
        """Put in each result that the stage edited in the call's own last event, unless it also edited it here."""
        originals, results = given.message.results, list(shown.message.results)
        if [each.call_id for each in results] != [each.call_id for each in originals]:
            raise OptionsError(_RESULTS_UNPAIRED)
        for at, original in enumerate(originals):
            reported = self._shown.results.get(original.call_id)
            is_edited = reported != self._given.results.get(original.call_id)
            if reported is not None and is_edited and results[at] == original:
                results[at] = replace(reported, call_id=original.call_id)
        if tuple(results) == shown.message.results:
            return shown
        return replace(shown, message=replace(shown.message, results=tuple(results)))
