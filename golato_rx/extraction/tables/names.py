"""The columns that a prompt names, and where a table has them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from golato_rx.structured.instruct import Instruct
from golato_rx.values.errors import OptionsError

_IGNORED = re.compile(r'[\s_"\u200b\ufeff-]+')


class Wanted(NamedTuple):
    """The columns that a job asks for: `slots` are all the `{{...}}` that may name one, and `required` must."""

    slots: list[str]
    required: list[str]

    def are_in(self, names: Sequence[object]) -> bool:
        return set(map(_loosely, self.required)) <= set(map(_loosely, names))

    def places_in(self, names: Sequence[object]) -> dict[str, int]:
        """Give each name's column: the one spelled the same, or else the one that differs only in case and spacing."""
        places = {}
        for name in (*self.required, *self.slots):
            found = [place for place, each in enumerate(names) if each == name]
            found = found or [place for place, each in enumerate(names) if _loosely(each) == _loosely(name) != ""]
            if len(found) > 1:
                twins = " and ".join(f"column {place + 1} ({names[place]!r})" for place in found)
                raise OptionsError(f"{name!r} could be {twins}: rename one of them")
            if found:
                places[name] = found[0]
            elif name in self.required:
                raise self.not_in(names)
        return places

    def not_in(self, names: Sequence[object]) -> OptionsError:
        missing = [name for name in self.required if _loosely(name) not in map(_loosely, names)]
        return OptionsError(
            f"no column is named {' or '.join(map(repr, missing))}: the columns are {list(names)[:50]!r:.1000}"
        )


def wanted_by(instruct: object, key: object) -> Wanted:
    """Give the columns that a prompt and a key name. A function's cannot be known."""
    keys = [key] if isinstance(key, str) else []
    if not isinstance(instruct, Instruct):
        return Wanted([], keys)
    slots = [name for name in instruct.slots if name not in instruct.variables]
    return Wanted(slots, [*instruct.unfilled_columns, *keys])


def _loosely(name: object) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", str(name))).casefold()
