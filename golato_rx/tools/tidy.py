"""Data that its schema refuses, read as the one value that it can mean. What the schema allows is never changed."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from golato_rx.tools.shape import Shape
from golato_rx.tools.untidy import labels_meant, read_untidy, spellings
from golato_rx.values.jsontext import Json, dumps, loads

_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_BLANKS = ("", "null", "None")
_NUMBER = re.compile(r"-?\d[\d.eE+-]*")

Reading = tuple[Any, bool]
"""A value, which is the very object given if nothing had to change, and whether it fits."""


class Tidier:
    """A `Tidier` fits one piece of data to its schema.

    With `drops_blanks`, null or "" in an optional field that cannot take it means that the field was left out. With
    `leaves_scalars`, "5" and "true" stay text, for a validator that reads them itself unless it was told to be strict.
    """

    def __init__(self, *, drops_blanks: bool = False, leaves_scalars: bool = False) -> None:
        self._drops_blanks = drops_blanks
        self._leaves_scalars = leaves_scalars
        # Each option of a union reads all that is inside it, so without this nested unions cost exponential time.
        self._known: dict[tuple[int, Shape], tuple[Any, Reading]] = {}

    def read(self, value: Any, shape: Shape) -> Reading:
        if type(value) in shape.free_types and value not in _BLANKS:
            return value, True
        if not isinstance(value, dict | list):
            return self._scalar(value, shape)
        if len(shape.options) == 1:
            return self._collection(value, shape.options[0])
        if (key := (id(value), shape)) not in self._known:
            readings = [self._collection(value, option) for option in shape.options]
            self._known[key] = value, _only(value, [each for each, fits in readings if fits])
        return self._known[key][1]

    def _scalar(self, value: Any, shape: Shape) -> Reading:
        if _allows(shape, value):
            return value, True
        if not isinstance(value, str):
            return value, False
        meant = [None] if value == "" and _allows(shape, None) else words_meant(value, shape)
        is_quoted_scalar = shape.free_types & {type(each) for each in meant if each is not None}
        if self._leaves_scalars and is_quoted_scalar and len(list(spellings(value))) == 1:
            return value, True
        if not meant and value.lstrip().startswith(("[", "{")):
            with contextlib.suppress(ValueError):
                data = read_untidy(value)
                if any(type(data) in each.types and not each.labels for each in shape.options):
                    return self.read(data, shape)
        return _only(value, meant)

    def _means_something(self, blank: str | None, shape: Shape) -> bool:
        return _allows(shape, blank) or bool(blank and words_meant(blank, shape))

    def _collection(self, value: Json | list[Any], option: Shape) -> Reading:
        if type(value) not in option.types or option.labels:
            return value, value in option.labels
        if isinstance(value, dict):
            return self._object(value, option)
        readings = list(map(self.read, value, option.items()))
        items = [each for each, _ in readings]
        is_same = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_same else items, all(fits for _, fits in readings)

    def _object(self, value: Json, option: Shape) -> Reading:
        tidied: Json = {}
        is_same = all_fit = True
        for key, old in value.items():
            shape = option.field(key)
            is_optional = self._drops_blanks and key in option.fields and key not in option.required
            if is_optional and (old is None or old in _BLANKS) and not self._means_something(old, shape):
                is_same = False
                continue
            name = self.read(key, option.keys)[0]
            if not isinstance(name, str) or name in value or name in tidied:
                name = key
            tidied[name], fits = self.read(old, shape)
            is_same = is_same and name is key and tidied[name] is old
            all_fit = all_fit and fits
        return value if is_same else tidied, all_fit and option.required <= tidied.keys()


def words_meant(text: str, shape: Shape) -> list[Any]:
    """Each label, truth value or number that `text` can mean."""
    labels = [each for option in shape.options for each in option.labels if isinstance(each, str)]
    meant = labels_meant(text, labels)
    scalars: list[Any] = []
    for spelling in spellings(text):
        if spelling.casefold() in _TRUTH:
            scalars.append(_TRUTH[spelling.casefold()])
        elif spelling.casefold() in ("null", "none") and not meant:
            scalars.append(None)
        elif _NUMBER.fullmatch(spelling):
            with contextlib.suppress(ValueError):
                scalars.append(loads(spelling))
    return [*meant, *(each for each in scalars if _allows(shape, each))]


def _allows(shape: Shape, scalar: object) -> bool:
    return any(
        any(each == scalar and isinstance(each, bool) is isinstance(scalar, bool) for each in option.labels)
        if option.labels
        else type(scalar) in option.types
        and (option.takes_blank if scalar == "" else not (scalar in _BLANKS and option.has_format))
        for option in shape.options
    )


def _only(value: Any, readings: list[Any]) -> Reading:
    if any(each is value for each in readings):
        return value, True
    is_one = len(readings) == 1 or len(set(map(dumps, readings))) == 1
    return (readings[0], True) if is_one else (value, False)


def unrelated_objects(value: Any, shapes: list[Shape]) -> Iterator[Json]:
    """The objects in `value` that have keys but none of their fields, and each key that wraps missing fields."""
    if not (value and isinstance(value, dict | list)):
        return
    options = [each for shape in dict.fromkeys(shapes) for each in shape.options if type(value) in each.types]
    if isinstance(value, list):
        for item, *inner in zip(value, *(each.items() for each in options), strict=False):
            yield from unrelated_objects(item, inner)
        return
    related = [each for each in options if each.is_open or value.keys() & {*each.fields, *each.required}]
    if len(options) > 1:
        related = [each for each in related if Tidier(leaves_scalars=True).read(value, each)[1]]
    if options and not related:
        yield value
    fields = {name for each in related for name in each.fields}
    for key, item in value.items():
        if key not in fields and isinstance(item, dict) and item and item.keys() <= fields - value.keys():
            yield {key: item}
        yield from unrelated_objects(item, [each.field(key) for each in related])
