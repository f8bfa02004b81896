"""The operator that regroups streamed text into whole sentences."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from reactivex import Observable

from golato_rx.reactive.link import Link, linked
from golato_rx.readers.deltas import NewText
from golato_rx.state.one_run import one_run
from golato_rx.values import events as ev
from golato_rx.values.errors import OptionsError
from golato_rx.values.results import Err, Ok, Result

_WIDE_STOPS = "\u3002\uff01\uff1f\uff61"  # Chinese and Japanese, which put no space after them.
_STOPS = "!?\u2026\u061f\u06d4\u0589\u0964\u0965\u104b\u1362\u17d4" + _WIDE_STOPS
_CLOSERS = "\"')]*_`\u201d\u2019\u00bb\u203a\u300d\u300f\u300b\u3011\uff09"
_OPENERS = "\"'([*_`\u201c\u2018\u00ab"
_MAY_START = re.compile(rf"(?<=\s)\S|(?<=[{_WIDE_STOPS}{re.escape(_CLOSERS)}])[^\s{_STOPS}{re.escape(_CLOSERS)}]")
_QUOTING = "\u3068"  # The Japanese particle that follows a quotation inside a sentence.
_LOOK_BACK = 80

# A name or an example follows the first kind. The second may also be the last word of a sentence.
_NEVER_LAST = re.compile(r"(?i:mrs?|ms|dr|prof|sr|st|mt|rev|capt|lt|sgt|mme|vs|cf|approx)|[A-HJ-Z]|([^\W\d]\.)+[^\W\d]")
_SELDOM_LAST = re.compile(
    r"(?i:[ap]\.m|etc|inc|ltd|co|corp|jr|ph\.d|al|ave|dept|ca|fig|vol|pp?|ch|eq|jan|feb|apr|aug|sept?|oct|nov|dec)|No"
)
_LIST_NUMBER = re.compile(r"[\s#*_>-]*\d+(\.\d+)*\.[*_]*\s*")
_SENTENCE_ENDS = ev.ToolRequest | ev.ProviderToolStart | ev.StepComplete | ev.Stopped


def sentences() -> Callable[[Observable[str | ev.Event | Result[Any]]], Observable[str]]:
    """Regroup pieces of text, or the text in a run's events, into whole sentences that join to exactly that text.

    A sentence keeps the space after it, and is emitted once the next one has begun. A line break, a tool call and a
    response's end also end one. The unfinished sentence of a response that fails or is discarded is dropped.
    """
    return lambda source: linked(_Sentences, one_run(source))


class _Sentences(Link[str | ev.Event | Result[Any], str]):
    def begin(self) -> None:
        self._text, self._splitter = NewText(), _Splitter()
        super().begin()

    def on_next(self, value: str | ev.Event | Result[Any], /) -> None:
        if isinstance(value, str):
            self._add(value)
        elif isinstance(value, ev.Event):
            self._add(self._text.in_event(value))
            if isinstance(value, _SENTENCE_ENDS):
                self._end_sentence()
            elif isinstance(value, ev.Failed | ev.StepStart) or (
                isinstance(value, ev.AttemptDiscarded) and value.shown
            ):
                self._splitter = _Splitter()
        elif not isinstance(value, Ok | Err):  # `converse` puts each run's result after its events.
            self.fail(OptionsError(f"sentences takes text or a run's events, not a {type(value).__name__}"))

    def on_completed(self) -> None:
        self._end_sentence()
        self.complete()

    def _add(self, piece: str) -> None:
        for sentence in self._splitter.add(piece):
            self.emit(sentence)

    def _end_sentence(self) -> None:
        rest, self._splitter = self._splitter.take(), _Splitter()
        if rest:
            self.emit(rest)


class _Splitter:
    """Finds where sentences end. It looks back only a little, so the cost is linear however the text is cut."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._tail = ""

    def add(self, piece: str) -> Iterator[str]:
        text = self._tail + piece
        start, unheld = 0, len(self._tail)
        for match in _MAY_START.finditer(text, unheld):
            at = match.start()
            if _is_finished(text[max(start, at - _LOOK_BACK) : at], text[at]):
                self._held.append(text[unheld:at])
                yield self.take()
                start = unheld = at
        self._held.append(text[unheld:])
        self._tail = text[max(start, len(text) - _LOOK_BACK) :]

    def take(self) -> str:
        held, self._held = self._held, []
        return "".join(held)


def _is_finished(text: str, following: str) -> bool:
    """Whether `text` is a whole sentence, given the first character after it."""
    trimmed = text.rstrip()
    bare, gap = trimmed.rstrip(_CLOSERS), text[len(trimmed) :]
    if not bare:
        return False
    if gap.count("\n") > 1 or ("\n" in gap and not following.islower()):
        return True
    if not gap:
        return bare[-1] in _WIDE_STOPS and (bare == trimmed or following != _QUOTING)
    if bare[-1] not in _STOPS and bare[-1] != ".":
        return False
    if bare != trimmed or bare.endswith(("..", "\u2026")):
        return not following.islower()  # "Why?" she asked.
    if bare[-1] != ".":
        return True
    word = bare.split()[-1][:-1].lstrip(_OPENERS)
    if _SELDOM_LAST.fullmatch(word):
        return not (following.islower() or following.isdigit())
    return not (_NEVER_LAST.fullmatch(word) or _LIST_NUMBER.fullmatch(text))
