"""Files in prompts and in tool results."""

import codecs
import mimetypes
import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError
from golato_rx.values.jsontext import well_formed
from golato_rx.values.short_repr import ShortRepr

# What `mimetypes` lacks on some systems, or takes for another format.
_MEDIA_TYPES = {".webp": "image/webp", ".md": "text/markdown", ".csv": "text/csv"} | dict.fromkeys(
    (".log", ".toml", ".yaml", ".yml", ".jsonl", ".ini", ".sql", ".sh", ".ts", ".rs", ".go"), "text/plain"
)
_TEXT_TYPE = re.compile(
    r"text/.*|.*(/(x-)?|\+)(json|xml|yaml|javascript)|application/(x-)?(csv|jsonl|ndjson|toml|sql|sh|shellscript|python)"
)
_UNKNOWN = "application/octet-stream"
# What browsers call a file of a type that they do not know, a .csv where Excel is installed, and a .ts.
_MAY_BE_TEXT = (_UNKNOWN, "application/vnd.ms-excel", "video/mp2t", "video/vnd.dlna.mpeg-tts")
_NOT_IN_TEXT = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_TEXT_SAMPLE = 4_096
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/heic": rb"....ftyphei[cx]",
    "image/avif": rb"....ftypavif",
    "image/tiff": rb"II\*\x00|MM\x00\*",
    "image/bmp": rb"BM....\x00{4}",
    "application/pdf": rb"%PDF-",
}


@dataclass(frozen=True, slots=True, repr=False)
class File(ShortRepr):
    """An image, a PDF or a text file, held as exactly one of `data`, `url` and `ref`."""

    media_type: str
    data: bytes | None = field(default=None, repr=False)
    url: str | None = None
    ref: Any = None
    name: str | None = None

    def __post_init__(self) -> None:
        is_type = isinstance(self.media_type, str) and "/" in self.media_type
        require(is_type, "media_type", 'a media type such as "image/png"', self.media_type)
        require(self.data is None or isinstance(self.data, bytes), "data", "bytes", self.data)
        if (self.data is None) + (self.url is None) + (self.ref is None) != 2:
            raise OptionsError("a File needs exactly one of data, url and ref")

    @staticmethod
    def from_path(path: str | os.PathLike[str], media_type: str | None = None) -> "File":
        """Read a file now. The media type comes from its extension unless given."""
        path = Path(path)
        return File(media_type or _guess(path.name), data=path.read_bytes(), name=well_formed(path.name))

    @staticmethod
    def from_bytes(data: bytes, media_type: str, name: str | None = None) -> "File":
        """Make a file of bytes. If `media_type` is blank, as a browser may send it, the content decides the type."""
        return File(_UNKNOWN if media_type == "" else media_type, data=data, name=name)

    @staticmethod
    def from_url(url: str, media_type: str | None = None) -> "File":
        """Make a file that the provider fetches from `url`. This library never downloads it."""
        require(isinstance(url, str) and urlsplit(url).scheme, "url", "an absolute URL", url)
        name = PurePosixPath(urlsplit(url).path).name
        return File(media_type or _guess(name), url=url, name=name or None)

    @staticmethod
    def deferred(ref: Any, media_type: str, name: str | None = None) -> "File":
        """Make a reference to a file. `ref` is JSON data, which `file_resolver` turns into a file for each request."""
        return File(media_type, ref=ref, name=name)

    @property
    def true_type(self) -> str:
        """The type that is sent: `media_type` without parameters, corrected where the content shows it to be wrong."""
        stated = self.media_type.partition(";")[0].strip().lower()
        stated = "image/jpeg" if stated == "image/jpg" else stated
        if self.data is None or _TEXT_TYPE.fullmatch(stated):
            return stated
        if stated in (_UNKNOWN, "application/pdf") or stated.startswith("image/"):
            for media_type, signature in _SIGNATURES.items():
                if re.match(signature, self.data, re.DOTALL):
                    return media_type
        return "text/plain" if stated in _MAY_BE_TEXT and _looks_like_text(self.data) else stated

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/") and not self.is_text

    @property
    def is_text(self) -> bool:
        return _TEXT_TYPE.fullmatch(self.media_type.partition(";")[0]) is not None


def is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _looks_like_text(data: bytes) -> bool:
    return is_utf16(data) or not _NOT_IN_TEXT.search(data, 0, _TEXT_SAMPLE)


def _guess(name: str) -> str:
    known = _MEDIA_TYPES.get(PurePosixPath(name).suffix.lower())
    guessed, compression = (known, None) if known else mimetypes.guess_type(name, strict=False)
    if guessed is None or compression:
        raise OptionsError(f"cannot tell the media type of {name!r} from its name: pass media_type")
    return guessed
