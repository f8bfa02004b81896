"""Having a model summarise messages of any length, in requests of a bounded size."""

from collections.abc import Iterator, Sequence

import reactivex as rx
from reactivex import Observable
from reactivex import operators as ops

from golato_rx.models.model import Model
from golato_rx.runs.observe import observe
from golato_rx.state.estimate import estimate_tokens
from golato_rx.state.run_state import RunState
from golato_rx.state.spending import spending
from golato_rx.values.errors import ContextOverflow, ModelError
from golato_rx.values.events import Spent
from golato_rx.values.files import File
from golato_rx.values.messages import AssistantMessage, Message, ProviderToolCall, Text, ToolCall, UserMessage
from golato_rx.values.request import Request

_INSTRUCTION = "Summarise this transcript in at most {} words. Keep its facts, names, decisions and open tasks."
_SO_FAR = "Summary so far: {}\n\n"
_MOST_HALVINGS = 3


class Summary:
    """Each request has the summary so far and as much more of the transcript as stays under `limit` tokens."""

    def __init__(self, model: Model, messages: Sequence[Message], limit: int, tokens: int) -> None:
        self.text = ""
        self._model, self._limit = model, limit
        self._system = _INSTRUCTION.format(max(tokens // 2, 1))
        self._transcript = "\n\n".join([line for message in messages for line in _lines(message)])
        self._done = self._halvings = 0

    def write(self) -> Observable[Spent]:
        """What it costs. Once this completes, `text` is whole."""
        return rx.concat_with_iterable(self._requests())

    def _requests(self) -> Iterator[Observable[Spent]]:
        while self._done < len(self._transcript):
            yield self._request()

    def _request(self) -> Observable[Spent]:
        room = (self._limit - 1 - estimate_tokens(Request([UserMessage(("",))], self._system))) >> self._halvings
        so_far = _SO_FAR.format(clipped(self.text, room // 2)) if self.text else ""
        room = max(room - estimate_tokens(so_far), 1)
        piece, state = clipped(self._transcript[self._done : self._done + 8 * room], room), RunState()

        def keep_answer() -> None:
            if state.final is None or not state.final.text.strip() or state.final.stop_reason == "content_filter":
                raise ModelError("the summariser of compact gave no summary")
            self.text, self._done = state.final.text.strip(), self._done + len(piece)

        def try_less(error: Exception, _: object) -> Observable[Spent]:
            self._halvings += 1
            return (
                rx.empty()
                if isinstance(error, ContextOverflow) and self._halvings <= _MOST_HALVINGS
                else rx.throw(error)
            )

        events = observe(self._model, so_far + piece, system=self._system)
        return events.pipe(ops.do_action(state.add, on_completed=keep_answer), spending(), ops.catch(try_less))


def clipped(text: str, tokens: int) -> str:
    """As much of the start of the text as is estimated at `tokens` or fewer."""
    while (estimate := estimate_tokens(text)) > max(tokens, 0):
        text = text[: len(text) * max(tokens, 0) // estimate]
    return text


def _lines(message: Message) -> Iterator[str]:
    if isinstance(message, UserMessage):
        yield f"User: {_as_text(message.parts)}"
    elif isinstance(message, AssistantMessage):
        for part in message.parts:
            if isinstance(part, Text):
                yield f"Assistant: {part.text}"
            elif isinstance(part, ToolCall):
                yield f"Assistant calls {part.name}: {part.raw_arguments}"
            elif isinstance(part, ProviderToolCall):
                yield f"Assistant uses {part.name}: {part.input} {part.output or ''}"
    else:
        for result in message.results:
            yield f"{'Error' if result.is_error else 'Result'} of {result.name}: {_as_text(result.parts)}"


def _as_text(parts: Sequence[str | File]) -> str:
    return "\n".join([_describe(part) if isinstance(part, File) else part for part in parts])


def _describe(file: File) -> str:
    name = f"[file {file.name or file.url or file.media_type}]"
    return f"{name}\n{file.data.decode(errors='replace')}" if file.is_text and file.data else name
