"""A run in the terminal."""

import os
import re
import sys
from collections import Counter
from typing import TextIO

from reactivex import Observable

from golato_rx.loop.loop import Stage
from golato_rx.reactive.link import Link, linked
from golato_rx.state.one_run import one_run
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.price import format_dollars
from golato_rx.values.results import Err, Ok
from golato_rx.values.tally import Tally

# C0 and C1 controls but for tab and newline, and the bidirectional overrides that can disguise text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOURS = {"thinking": "2;3", "tool": "36", "result": "2", "note": "33", "error": "31", "usage": "2"}
_LINE_LENGTH = 160


def show(file: TextIO | None = None) -> Stage:
    """Print the run to `file` (standard output) as it streams, and pass its events on.

    Thinking, tool calls, usage and cost are set apart, and an inner run gets whole lines under its name. Control
    characters never reach the terminal.
    """
    return lambda run: linked(lambda: _Show(one_run(run), file or sys.stdout))


class _Show(Link[ev.Event, ev.Event]):
    def __init__(self, run: Observable[ev.Event], file: TextIO) -> None:
        super().__init__(run)
        self._file = file
        self._has_colour = file.isatty() and not os.environ.get("NO_COLOR")
        self._state = RunState()
        self._style: str | None = None  # Of the line that is still open.
        self._printed = 0  # Characters of the current text part.
        self._labels: dict[str, str] = {}  # Of the open inner runs, by id.
        self._counts: Counter[str] = Counter()  # How many inner runs have had each name.

    def on_next(self, event: ev.Event, /) -> None:
        self._state.add(event)
        self.run_safely(self._print, event)
        self.emit(event)

    def _print(self, event: ev.Event) -> None:
        match event:
            case ev.TextStart():
                self._printed = 0
            case ev.TextDelta():
                self._printed += len(event.delta)
                self._write("text", event.delta)
            case ev.TextEnd():
                self._write("text", event.final[self._printed :])
            case ev.ThinkingRawDelta() | ev.ThinkingSummaryDelta():
                self._write("thinking", event.delta if self._style == "thinking" else f"[thinking] {event.delta}")
            case ev.Nested():
                self._print_inner(event, "")
            case _:
                self._print_lines(event, "")

    def _print_inner(self, nested: ev.Nested, outer: str) -> None:
        """Print whole lines under the inner run's name, since the deltas of several runs would mix."""
        if nested.id not in self._labels:
            path = outer + nested.name
            self._counts[path] += 1
            self._labels[nested.id] = path if self._counts[path] == 1 else f"{path} {self._counts[path]}"
        label, event = self._labels[nested.id], nested.event
        if isinstance(event, ev.Nested):
            self._print_inner(event, f"{label} > ")
        elif isinstance(event, Ok | Err):
            del self._labels[nested.id]
            if isinstance(event, Err):
                self._line("error", f"[{label}] [failed] {type(event.error).__name__}: {event.error}")
        elif isinstance(event, ev.TextEnd):
            self._line("result", f"[{label}] {event.final}")
        elif not isinstance(event, ev.Failed):
            self._print_lines(event, f"[{label}] ")

    def _print_lines(self, event: ev.Event, prefix: str) -> None:
        def line(style: str, text: str) -> None:
            self._line(style, prefix + text)

        match event:
            case ev.ToolCallEnd(call=call):
                line("tool", f"-> {call.name}({call.raw_arguments})")
            case ev.ProviderToolInput():
                line("tool", f"-> {event.name}({event.input})")
            case ev.ToolExecComplete(result=result):
                line("error" if result.is_error else "result", f"<- {result.name}: {result.text}")
            case ev.ToolResultsStart():
                for result in event.results:
                    line("error", f"<- {result.name}: {result.text}")
            case ev.ToolExecError() | ev.ProviderToolError():
                line("error", f"<- {event.name}: {event.error}")
            case ev.AttemptDiscarded():
                line("note", f"[discarded {event.model or 'an attempt'}: {event.error}]")
            case ev.Feedback():
                line("note", f"[asked again] {event.message.text}")
            case ev.Stopped():
                line("note", f"[stopped: {event.reason}]")
            case ev.Failed():
                line("error", f"[failed] {type(event.error).__name__}: {event.error}")
            case ev.StepComplete(message=message) if not message.is_whole:
                line("note", f"[ended early: {message.stop_reason}]")

    def on_error(self, error: Exception) -> None:
        self._sign_off()
        self.fail(error)

    def on_completed(self) -> None:
        self._sign_off()
        self.complete()

    def _sign_off(self) -> None:
        if usage := self._state.usage:
            cost = Tally(self._state.spent).cost
            dollars = "" if cost is None else f", {format_dollars(cost)}"
            self._line("usage", f"[{usage.input_tokens} tokens in, {usage.output_tokens} out{dollars}]")
        self._end_line()

    def _line(self, style: str, text: str) -> None:
        text = " ".join(text[: 4 * _LINE_LENGTH].split())
        self._write(style, text if len(text) <= _LINE_LENGTH else f"{text[:_LINE_LENGTH]}...")
        self._end_line()

    def _write(self, style: str, text: str) -> None:
        if text := _CONTROLS.sub("", text):
            if style != self._style:
                self._end_line()
            self._style = style
            encoding = self._file.encoding or "utf-8"
            text = text.encode(encoding, "replace").decode(encoding)
            self._file.write(f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if self._has_colour and style != "text" else text)
            self._file.flush()

    def _end_line(self) -> None:
        if self._style is not None:
            self._style = None
            print(file=self._file, flush=True)
