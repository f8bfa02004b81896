"""Writes files into a request's JSON. Copying a large one costs more than encoding it, so it is written only once."""

import base64
from io import BytesIO

import msgspec
from pydantic_core import to_jsonable_python

from golato_rx.values.files import File
from golato_rx.values.jsontext import Json, dumps, dumps_mended

_STEP = 3 << 14  # Base64 of a multiple of three bytes has no padding, so the steps join up.
_GAP = b"\0"  # JSON has this byte only as an escape.


class Inline:
    """A file's place in a message's JSON, where it is written as `prefix` and then its bytes in base64."""

    def __init__(self, file: File, prefix: str = "") -> None:
        self.data, self.prefix = file.data or b"", prefix

    def __str__(self) -> str:
        return self.prefix + base64.b64encode(self.data).decode()


def url_of(file: File) -> str | Inline:
    """Give a file's own URL, or else a data URL of its bytes."""
    return file.url or Inline(file, f"data:{file.media_type};base64,")


def dumps_items(items: list[Json]) -> bytes:
    """Write the items of a JSON list, without its brackets."""
    files: list[bytes] = []

    def leave_gap(value: object) -> object:
        if not isinstance(value, Inline):
            return to_jsonable_python(value)
        files.append(value.data)
        return msgspec.Raw(b'%b%b"' % (dumps(value.prefix)[:-1], _GAP))

    try:
        text = msgspec.json.encode(items, enc_hook=leave_gap)[1:-1]
    except UnicodeEncodeError:
        return dumps_mended(items, default=str)[1:-1]
    return _filled(text, files) if files else text


def _filled(text: bytes, files: list[bytes]) -> bytes:
    output = BytesIO()
    for before, data in zip(text.split(_GAP), [*files, b""], strict=True):
        output.write(before)
        for start in range(0, len(data), _STEP):
            output.write(msgspec.json.encode(data[start : start + _STEP])[1:-1])  # Twice as fast as `base64`.
    return output.getvalue()
