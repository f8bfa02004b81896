"""The operator that gives snapshots of a structured answer, for display."""

from collections.abc import Callable
from typing import Any

from pydantic_core import from_json
from reactivex import Observable
from typing_extensions import TypeForm

from golato_rx.reactive.link import linked
from golato_rx.readers.answer_text import AnswerText
from golato_rx.structured.answer import read_text
from golato_rx.structured.checker import Checker, output_of
from golato_rx.structured.instruct import Instruct
from golato_rx.structured.output import Output
from golato_rx.structured.prose import candidates
from golato_rx.structured.scanner import Scanner
from golato_rx.tools.untidy import mended
from golato_rx.values.errors import ParseError
from golato_rx.values.events import Event
from golato_rx.values.jsontext import without_half_pairs
from golato_rx.values.records import Partial

# A snapshot costs as much as the answer is long, so each delta pays for this many characters of the next one.
_CHARACTERS_PER_DELTA = 256
_NOTHING = object()


def partials(
    output: TypeForm[Any] | dict[str, Any] | Instruct[Any],
) -> Callable[[Observable[Event]], Observable[Partial]]:
    """Emit the answer so far as plain JSON data, which is not validated. The last `Partial` is the whole answer.

    They come less often as the answer grows, which keeps the cost linear.
    """
    wanted = output_of(output)
    return lambda run: linked(lambda: _Partials(run, wanted, output))


class _Partials(AnswerText):
    def __init__(self, run: Observable[Event], output: Output, asker: object) -> None:
        super().__init__(run)
        self._asker = asker
        self._output = output
        self._shown: object = _NOTHING

    def restart(self) -> None:
        self._scanner = Scanner()
        self._unscanned: list[str] = []
        self._length = self._credit = 0

    def feed(self, delta: str) -> None:
        self._unscanned.append(delta)
        self._length += len(delta)
        self._credit += _CHARACTERS_PER_DELTA
        if self._credit >= self._length:
            self._credit = 0
            self._scan()
            if found := next((each for each in reversed(self._scanner.found) if each.starts_line), None):
                self._show(self._scanner.read(found.start, found.end))

    def finish(self) -> None:
        scanner = self._scanner
        self._scan()
        scanner.close()
        try:
            checked = read_text(scanner.read(0), Checker(self._output, self._asker, self.messages))
        except ParseError:
            if found := max(candidates(scanner), key=lambda each: (each.starts_line, each.start), default=None):
                self._show(scanner.read(found.start, found.end))
            elif self._output.is_wrapped and not scanner.found:
                self._show(scanner.read(scanner.answer_start))
        else:
            self._emit_if_new(checked.data)

    def _scan(self) -> None:
        self._scanner.feed("".join(self._unscanned))
        self._unscanned.clear()

    def _show(self, raw: str) -> None:
        try:
            data = _data_so_far(raw)
        except ValueError:
            try:
                data = _data_so_far(mended(raw))
            except ValueError:
                return
        if self._output.is_wrapper(data):
            [data] = data.values()
        elif self._output.is_wrapped and data == {}:
            return  # The wrapper has only just opened.
        self._emit_if_new(data)

    def _emit_if_new(self, data: object) -> None:
        if data != self._shown:
            self._shown = data
            self.emit(Partial(data))


def _data_so_far(raw: str) -> Any:
    return from_json(without_half_pairs(raw), allow_partial="trailing-strings", allow_inf_nan=False)
