"""Having a model summarise messages of any length, in requests of a bounded size."""

import logging
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import reactivex as rx
from reactivex import Observable
from reactivex import operators as ops

from golato_rx.models.model import Model
from golato_rx.readers.nested import nested
from golato_rx.runs.observe import observe
from golato_rx.state.estimate import estimate_tokens
from golato_rx.values.errors import BadRequest, ContextOverflow, ModelError
from golato_rx.values.events import Nested, Spent
from golato_rx.values.files import File
from golato_rx.values.messages import AssistantMessage, Message, ProviderToolCall, Text, ToolCall, UserMessage
from golato_rx.values.request import Request
from golato_rx.values.results import Err, Ok, Result

_INSTRUCTION = "Summarise this transcript in at most {} words. Keep its facts, names, decisions and open tasks."
_SO_FAR = "Summary so far: {}\n\n"
_MOST_HALVINGS = 3
_SKIPPED = "[A part of the conversation was left out, since the provider refused it.]"
NO_SUMMARY = "no_summary"  # The `code` of the error for a summary that is blank or filtered.


class Summary:
    """Summarises messages in about `tokens` tokens, with inner runs named "compact".

    Each request has the summary so far, and as much more of the transcript as stays under `limit` tokens.
    With `skips_refused`, a piece that the model refuses is halved a few times, and what it still refuses is left out.
    """

    def __init__(self, model: Model, messages: Sequence[Message], limit: int, tokens: int, skips_refused: bool) -> None:
        self.text = ""
        self._model, self._limit, self._tokens = model, limit, tokens
        self._transcript = "\n\n".join([line for message in messages for line in _lines(message)])
        self._done = 0  # How much of the transcript `text` covers.
        self._overflows = 0  # Each halves the size of the requests.
        self._cuts = 0  # Each summary that hit the output limit halves the length that is asked for.
        self._skips_refused = skips_refused
        self._refusals = 0
        self._longest_piece = sys.maxsize  # In characters. Each of the first refusals halves it.

    def write(self) -> Observable[Nested | Spent]:
        """Give the events of the summariser's runs. Once they complete, `text` is whole."""
        return rx.concat_with_iterable(self._requests())

    def _requests(self) -> Iterator[Observable[Nested | Spent]]:
        while self._done < len(self._transcript):
            yield self._request()
        if self._transcript and not self.text:
            # All was refused. If this note is too, the summariser is set up wrongly, and the history must stay whole.
            self._transcript, self._done, self._longest_piece = _SKIPPED, 0, sys.maxsize
            self._skips_refused = False
            yield from self._requests()
        elif self._refusals > _MOST_HALVINGS:
            self.text += f"\n{_SKIPPED}"

    def _request(self) -> Observable[Nested | Spent]:
        system = _INSTRUCTION.format(max(self._tokens // 2 >> self._cuts, 1))
        room = (self._limit - 1 - estimate_tokens(Request([UserMessage(("",))], system))) >> self._overflows
        so_far = _SO_FAR.format(clipped(self.text, room // 2)) if self.text else ""
        room = max(room - estimate_tokens(so_far), 1)
        end = self._done + min(8 * room, self._longest_piece)
        piece, results = clipped(self._transcript[self._done : end], room), list[Result[Any]]()

        def note(event: Nested | Spent) -> None:
            if isinstance(event, Nested) and isinstance(event.event, (Ok, Err)):
                results.append(event.event)

        events = nested("compact")(observe(self._model, so_far + piece, system=system))
        return events.pipe(ops.do_action(note, on_completed=lambda: self._take(results[-1], len(piece))))

    def _take(self, result: Result[Any], length: int) -> None:
        """Take the summary of `length` more characters, or arrange to ask again, or raise."""
        if isinstance(result, Err) and isinstance(result.error, BadRequest):
            self._take_refusal(result.error, length)
        elif isinstance(result, Err):
            self._overflows += 1
            if not isinstance(result.error, ContextOverflow) or self._overflows > _MOST_HALVINGS:
                raise result.error
        elif result.final.stop_reason == "length":
            self._cuts += 1
            if self._cuts > _MOST_HALVINGS:
                raise ModelError("the summariser of compact keeps reaching its output limit: raise max_output_tokens")
        elif not result.final.is_whole or not result.final.text.strip():
            self._take_refusal(BadRequest("the summariser of compact gave no summary", code=NO_SUMMARY), length)
        else:
            self.text, self._done = result.final.text.strip(), self._done + length

    def _take_refusal(self, error: BadRequest, length: int) -> None:
        if not self._skips_refused:
            raise error
        self._refusals += 1
        if self._refusals <= _MOST_HALVINGS:
            self._longest_piece = (length + 1) // 2
        else:
            logging.getLogger("golato_rx").warning("A summary leaves out %d refused characters: %s", length, error)
            self._done += length


def clipped(text: str, tokens: int) -> str:
    """Give as much of the start of the text as is estimated at `tokens` or fewer."""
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
