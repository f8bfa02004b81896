"""The `{{...}}` in a prompt, and the text that fills them."""

import contextlib
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from golato_rx.formats.document import Document
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError
from golato_rx.values.files import File
from golato_rx.values.jsontext import dumps
from golato_rx.values.plain import Binary, is_missing, plain

# A slot holds any text but another `{{`. A pair of single braces inside it stays whole.
_SLOT = re.compile(r"\{\{(?!\{)((?>\{[^{}]*\}|[^{]|\{(?!\{))+?)\}\}")
_PLAIN_NAME = re.compile(r"[^\W\d][\w .-]{0,99}")
# JSON, code and template languages hold these, and the headings of tables seldom do.
_CODE = re.compile(r"""\A(?:['".!>/^&*@-]|[#%$]\w)|[{}|=\n]|::|\(\)|:\s*["'\[\d]""")
_LONGEST_HEADING = 200
_SCALARS = frozenset({str, int, float})
_ADDRESS = re.compile(r"<.* (?:at|@) 0x[0-9a-fA-F]+\b.*>")


class SlotValue(NamedTuple):
    """A filled slot: the `text` for the prompt, the `documents` that can be quoted, and `files` to attach."""

    text: str
    documents: tuple[Document, ...] = ()
    files: tuple[File, ...] = ()


@functools.lru_cache(128)
def slots_in(prompt: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in _SLOT.findall(prompt) if (name := each.strip())))


def is_plain_name(slot: str) -> bool:
    letters = slot if slot.isascii() else "".join(each for each in slot if unicodedata.category(each)[0] != "M")
    return bool(_PLAIN_NAME.fullmatch(letters))  # `\w` lacks the marks that many scripts write their vowels with.


def looks_like_column(slot: str) -> bool:
    return len(slot) <= _LONGEST_HEADING and any(map(str.isalnum, slot)) and not _CODE.search(slot)


def filled(prompt: str, values: Mapping[str, str]) -> str:
    return _SLOT.sub(lambda slot: values.get(slot[1].strip(), slot[0]), prompt) if values else prompt


def value_for(slot: str, value: object) -> SlotValue:
    """Turn a value into what fills a slot. A list of files or of documents is taken as several of them."""
    parts = value if isinstance(value, list | tuple) and value else (value,)
    if isinstance(parts[0], File) and all(isinstance(each, File) for each in parts):
        return SlotValue(f"[attached below: {slot}]", files=tuple(parts))
    if isinstance(parts[0], Document) and all(isinstance(each, Document) for each in parts):
        named = tuple(each if each.name else dataclasses.replace(each, name=slot) for each in parts)
        return SlotValue("\n\n".join(each.text for each in named), named)
    text = _as_text(slot, value)
    return SlotValue(text, (Document(text, slot),))


def _as_text(slot: str, value: object) -> str:
    if type(value) is str:
        return value
    name = "{{" + slot + "}}"
    if is_missing(value):
        raise OptionsError(f"there is no value for {name}: {value!r} marks a missing one")

    def unknown(part: object) -> str:
        require(
            not isinstance(part, Binary), f"the value of {name}", "UTF-8 text (give other bytes as a gx.File)", part
        )
        text = str(part)
        if not isinstance(part, str) and _ADDRESS.fullmatch(text):
            raise OptionsError(
                f"the value of {name} has no text but its address, {text:.200}: give text, or a gx.File for a picture"
            )
        return text

    def without_files(part: object) -> object:
        require(not isinstance(part, File), f"the value of {name}", "data or files, and not a mix of them", value)
        if type(part) is dict:
            return {key: without_files(each) for key, each in part.items()}
        if type(part) is list or type(part) is tuple:
            return [each if type(each) in _SCALARS else without_files(each) for each in part]
        return part.text if isinstance(part, Document) else part

    if isinstance(value, Binary):
        return str(plain(value, unknown))
    is_collection = hasattr(value, "__len__") or hasattr(value, "__next__") or hasattr(value, "model_dump_json")
    if is_collection and not isinstance(value, str):
        with contextlib.suppress(RecursionError):
            data = plain(without_files(value), unknown)
            return data if isinstance(data, str) else dumps(data).decode()
    return unknown(value)
