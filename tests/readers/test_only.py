from typing import Any, Literal, TypedDict

import pytest
import reactivex as rx

import golato_rx as gx


class Point(TypedDict):
    x: int


ONE, WORD, POINT, LIST = gx.Record(0, 1), gx.Record(1, "a"), gx.Record(2, {"x": 1}), gx.Record(3, [1])
GONE, ERR = gx.Retracted(), gx.Err(gx.ServerError("down"))
OK = gx.generate_sync(gx.testing.scripted("1"), gx.Instruct("Count.", int))


@pytest.mark.parametrize(
    ("form", "kept"),
    [
        (gx.Record, [ONE, WORD, POINT, LIST]),
        (gx.Record[Any], [ONE, WORD, POINT, LIST]),
        (gx.Record[int], [ONE]),
        (gx.Record[int | str], [ONE, WORD]),
        (gx.Record[Literal["a"]], [WORD]),
        (gx.Record[Point], [POINT]),
        (gx.Record[list[int]], [LIST]),
        (gx.Record[str] | gx.Retracted, [WORD, GONE]),
        (gx.Result[int], [ERR, OK]),
        (gx.Ok[str], []),
    ],
)
def test_it_keeps_the_values_of_a_type(form, kept):
    assert list(gx.iterate(rx.of(ONE, WORD, POINT, LIST, GONE, ERR, OK).pipe(gx.only(form)))) == kept


@pytest.mark.parametrize("form", ["TextDelta", gx.TextStart(), 3])
def test_what_is_no_type_is_refused(form):
    with pytest.raises(gx.OptionsError, match="a class or a union"):
        gx.only(form)
