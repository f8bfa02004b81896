"""A prompt with slots, material and the type of its answer."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, overload

from typing_extensions import TypeForm, TypeVar

from golato_rx.formats.document import Document
from golato_rx.structured import slots
from golato_rx.structured.examples import Example, answer_data, answer_text, example_turn, without_examples
from golato_rx.structured.output import output_for
from golato_rx.structured.source import Source
from golato_rx.values.checks import as_tuple, check_count, require
from golato_rx.values.errors import OptionsError, ParseError
from golato_rx.values.files import File, is_utf16
from golato_rx.values.messages import Content, Message, UserMessage
from golato_rx.values.short_repr import ShortRepr

T_co = TypeVar("T_co", covariant=True, default=str)

_BACKTICKS = re.compile(r"`{3,}")
_FENCED = re.compile(r"([^\n]*):\n(`{3,}+)\n(.*)\n\2", re.DOTALL)
_NO_NAME = "Attachment"


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Instruct(ShortRepr, Generic[T_co]):
    """A prompt with the type of its answer. `output` is any type that pydantic takes, or a JSON Schema.

    The prompt may have `{{slots}}`, which `fill` sets. An `Instruct` never changes: its methods give a new one.
    """

    prompt: str
    output: Any = field(hash=False)
    variables: Mapping[str, str] = field(hash=False)
    material: tuple[Content, ...]
    context: Any = field(hash=False, repr=False)
    _examples: tuple[Example, ...] = field(hash=False, repr=False)
    _slot_values: Mapping[str, slots.SlotValue] = field(hash=False, repr=False)
    _attached_texts: tuple[Document, ...] = field(repr=False)
    _only_source: Source | None = field(repr=False)

    @overload
    def __init__(self: "Instruct[str]", prompt: str) -> None: ...
    @overload
    def __init__(self: "Instruct[Any]", prompt: str, output: dict[str, Any]) -> None: ...
    @overload
    def __init__(self, prompt: str, output: TypeForm[T_co]) -> None: ...
    def __init__(self, prompt: str, output: Any = str) -> None:
        require(isinstance(prompt, str), "an Instruct's prompt", "text", prompt)
        output_for(output)
        output = copy.deepcopy(output) if isinstance(output, dict) else output
        self._set(prompt=prompt, output=output, variables={}, material=(), context=None)
        self._set(_examples=(), _slot_values={}, _attached_texts=(), _only_source=None)

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _with(self, **changes: object) -> "Instruct[T_co]":
        changed = object.__new__(type(self))
        for name in self.__dataclass_fields__:
            object.__setattr__(changed, name, changes[name] if name in changes else getattr(self, name))
        return changed

    @property
    def slots(self) -> list[str]:
        """The names inside the prompt's `{{...}}`, whether they are filled or not. They may have any characters."""
        return list(slots.slots_in(self.prompt)) if "{{" in self.prompt else []

    @property
    def unfilled(self) -> list[str]:
        """The slots that still need a value. Only a slot that is a plain name needs one."""
        return [name for name in self.slots if name not in self.variables and slots.is_plain_name(name)]

    @property
    def unfilled_columns(self) -> list[str]:
        """The slots with no value that look like a column's name, such as `Price ($)`, and not like JSON or code."""
        return [name for name in self.slots if name not in self.variables and slots.looks_like_column(name)]

    @property
    def sources(self) -> list[Source]:
        """The texts in which each `Quote` of the answer is looked up, in order."""
        if self._only_source is not None:
            return [self._only_source]
        texts = list(self._attached_texts)
        for name, value in self._slot_values.items():
            texts += value.documents
            texts += (text for file in value.files if (text := _text_in(file, name)))
        return [Source(each) for each in texts]

    def fill(self, /, **variables: object) -> "Instruct[T_co]":
        """Give the `{{name}}` slots their values. Collections and pydantic models are written as JSON.

        A `File` is attached, and a `{{...}}` inside a value stays as it is. A missing value, such as `None` or NaN, is
        an `OptionsError`. A variable that has no slot is ignored.
        """
        given = {name.strip(): value for name, value in variables.items()} | variables
        texts, values = dict(self.variables), dict(self._slot_values)
        for name in self.slots:
            if name in given:
                value = values[name] = slots.value_for(name, given[name])
                texts[name] = value.text
        return self._with(variables=texts, _slot_values=values)

    def attach(self, file_or_text: File | Document | str, name: str | None = None) -> "Instruct[T_co]":
        """Add a file or a text after the prompt. Text is put in a code fence that nothing in it can close."""
        wanted = "text, a gx.Document or a gx.File"
        require(isinstance(file_or_text, File | Document | str), "an attachment", wanted, file_or_text)
        added: tuple[Content, ...]
        if isinstance(file_or_text, File):
            text = _text_in(file_or_text, name or file_or_text.name)
            added = (_label(name), file_or_text) if name else (file_or_text,)
        else:
            text = Document(file_or_text) if isinstance(file_or_text, str) else file_or_text
            text = replace(text, name=name) if name else text
            added = (fenced(text.text, text.name),)
        texts = self._attached_texts if text is None else (*self._attached_texts, text)
        return self._with(material=self.material + added, _attached_texts=texts)

    def with_examples(self, examples: Iterable[tuple[Mapping[str, object], object]]) -> "Instruct[T_co]":
        """Add examples, each a pair of values for the slots and the right answer. Each is sent as an earlier turn.

        Fill any slot that is the same for all rows first. Attachments are not repeated in an example. An answer that is
        not of the output type is an `OptionsError`. A `Quote` in it is given as text, and is not looked up.
        """
        made = list(self._examples)
        for each in as_tuple("examples", examples):
            is_pair = isinstance(each, tuple | list) and len(each) == 2 and isinstance(each[0], Mapping)
            require(is_pair, "an example", "a pair of a dict of values and an answer", each)
            try:
                made.append(self._example(len(made) + 1, *each))
            except (OptionsError, ParseError) as error:
                raise OptionsError(f"example {len(made) + 1} cannot be used: {error}") from None
        return self._with(_examples=tuple(made))

    def _example(self, number: int, values: Mapping[str, object], answer: object) -> Example:
        given, output = {str(name).strip(): value for name, value in values.items()}, output_for(self.output)
        filled = self._with(output=str, material=()).fill(**given)
        if missing := filled.unfilled_columns:
            raise OptionsError(f"it has no value for {', '.join(missing)}")
        data = answer_data(answer, output, values if self.context is None else self.context)
        own = {name: text for name, text in filled.variables.items() if name in given}
        return Example(own, data, example_turn(number, filled.render(), answer_text(data, output)))

    @property
    def examples(self) -> tuple[Example, ...]:
        """The examples, each with the text of its `values`, its `answer` as JSON data, and the `turn` that is sent."""
        return self._examples

    def after_examples(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        """Give the messages that precede the prompt: the examples, then `messages` without their own examples."""
        if not self._examples:
            return messages
        return (*(message for each in self._examples for message in each.turn), *without_examples(messages))

    def with_context(self, value: object) -> "Instruct[T_co]":
        """Give the output type's validators `value` as `info.context`. The model does not see it."""
        return self._with(context=value)

    def with_source(
        self, text: str | Document, start: int = 0, *, within: Iterable[tuple[int, int]] | None = None
    ) -> "Instruct[T_co]":
        """Look up each `Quote` in `text` alone, and count its offsets from `start`. This attaches nothing.

        `within` has the start and end of each part of `text` to look in, if the model is shown only those.
        """
        require(isinstance(text, str | Document), "a source", "text or a gx.Document", text)
        check_count("start", start, minimum=0)
        document = Document(text) if isinstance(text, str) else text
        spans = None if within is None else tuple((first, last) for first, last in within)
        is_inside = all(0 <= first <= last <= len(document.text) for first, last in spans or ())
        require(is_inside, "within", "pairs of a start and an end in the text", spans)
        return self._with(_only_source=Source(document, spans, start))

    def check(self) -> None:
        """Raise an `OptionsError` if a slot is unset, or if the answer has a `Quote` and there is no text to quote."""
        if missing := self.unfilled:
            raise OptionsError(f"the prompt has no value for {', '.join(missing)}: set it with .fill()")
        has_text = self._only_source or self._attached_texts or any(v.documents for v in self._slot_values.values())
        if not has_text and output_for(self.output).has_quote and not self.sources:
            raise OptionsError(
                "the answer's type has a gx.Quote, but there is no text to look it up in: attach text or a "
                "gx.Document, or put it in a slot. A picture or a PDF that is sent as a gx.File cannot be quoted"
            )

    def render(self) -> UserMessage:
        """Give the message that is sent, or raise what `check` does."""
        self.check()
        parts: list[Content] = [slots.filled(self.prompt, self.variables)]
        for name, value in self._slot_values.items():
            for each in value.files:
                parts += _label(name), each
        return UserMessage((*parts, *self.material))


def fenced(text: str, name: str | None) -> str:
    """Put text under its name, in a fence that is longer than any run of backticks in it."""
    fence = "`" * (max(map(len, _BACKTICKS.findall(text)), default=2) + 1)
    return f"{_label(name or _NO_NAME)}\n{fence}\n{text}\n{fence}"


def attached_texts(parts: Iterable[Content]) -> Iterator[Document]:
    """Recover from a message's parts what `attach` was given, where that was text or a text file."""
    for part in parts:
        if isinstance(part, str):
            if inside := _FENCED.fullmatch(part):
                yield Document(inside[3], None if inside[1] == _NO_NAME else inside[1])
        elif text := _text_in(part, part.name):
            yield text


def _text_in(file: File, name: str | None) -> Document | None:
    if file.data is None or not (file.is_text or file.true_type == "text/plain"):
        return None
    return Document(file.data.decode("utf-16" if is_utf16(file.data) else "utf-8", errors="replace"), name)


def _label(name: str) -> str:
    """Write a name as one line, which can open no fence."""
    return " ".join(name.replace("`", "'").split()) + ":"
