"""The entry point that scores a job's answers against labels."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Protocol, TypeVar, Unpack

from golato_rx.extraction.evaluation.evaluation import Evaluation, MarkedRow
from golato_rx.extraction.evaluation.fields import NULL, Field, fields_of, is_same
from golato_rx.extraction.evaluation.labelled_rows import LabelledRows, read_labelled
from golato_rx.extraction.extract import extract
from golato_rx.extraction.job import Extracted
from golato_rx.extraction.keywords import JobKeywords
from golato_rx.extraction.patience import patience_for
from golato_rx.extraction.rows import check_instruct
from golato_rx.extraction.tables.names import Wanted, wanted_by
from golato_rx.models.model import Model
from golato_rx.structured.instruct import Instruct
from golato_rx.values.checks import require
from golato_rx.values.errors import OptionsError, ParseError
from golato_rx.values.results import Ok

T = TypeVar("T")


class _Frame(Protocol):
    @property
    def columns(self) -> Any: ...


def evaluate(
    model: Model,
    instruct: Instruct[T] | Callable[[Any], Instruct[T]],
    rows: Iterable[Any] | _Frame | str | os.PathLike[str],
    *,
    expected: Mapping[str, str | None] | None = None,
    same: Mapping[str, Callable[[Any, Any], object]] | None = None,
    key: str | Callable[[Any], object] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    **keywords: Unpack[JobKeywords],
) -> Evaluation[T]:
    """Run `instruct` on labelled rows, from an iterable, a frame or a file, and score the answers. It blocks.

    A field's labels are in the column of the same name. `expected` maps a field to another column, or to `None` to
    leave it unscored. An answer that is no object is the field `answer`. A label is read as its field's type, `null`
    means `None`, and a blank one is left out. `same` maps a field to a function `(answer, label)` that replaces `==`.

    `encoding` and `sheet` are as for `enrich_file`, and the other keywords are those of `extract`. Before anything is
    sent, it raises an `OptionsError` if the prompt names a column of labels, if there are no labels, or if one is
    unreadable.
    """
    check_instruct(instruct)
    expected, same = {} if expected is None else expected, {} if same is None else same
    is_by_field = isinstance(expected, Mapping) and all(isinstance(each, str | None) for each in expected.values())
    require(is_by_field, "expected", "a dict from a field to the name of its column", expected)
    require(isinstance(same, Mapping) and all(map(callable, same.values())), "same", "a dict of functions", same)
    table = read_labelled(rows, wanted_by(instruct, key), encoding, sheet)
    if not table.rows:
        raise OptionsError("there are no rows, and so no labels")
    fields = fields_of((instruct if isinstance(instruct, Instruct) else _first_made(instruct, table)).output)
    if unknown := [name for name in (*expected, *same) if name not in fields]:
        raise OptionsError(f"the answer has no field named {unknown[0]!r}: its fields are {[*fields]}")
    labels, columns = _read_labels(table, fields, expected)
    if isinstance(instruct, Instruct):
        _refuse_labels_in(wanted_by(instruct, None).slots, columns)
    else:
        instruct = _made_without_labels(instruct, table.rows, columns)
    scored = [position for position, each in enumerate(labels) if each]
    chosen: dict[str, Any] = dict(keywords)
    if key is None and chosen.get("checkpoint") is not None:
        chosen.setdefault("share", "auto")  # As for a table, whose checkpoint this can then be.
    if "give_up_after" not in chosen:  # A prompt whose answers do not parse has a low score, and is no broken setup.
        chosen["patience"] = patience_for(model, chosen)
        chosen["patience"].give_up.note(0, None)
    job = extract(model, instruct, [table.rows[position] for position in scored], key=key, **chosen)
    positions = defaultdict(list)  # By the id of the row's object, which may be given twice.
    for position in reversed(scored):
        positions[id(table.rows[position])].append(position)
    with job:
        done = {positions[id(each.row)].pop(): each for each in job}

    def marked(position: int, outcome: Extracted[Any, T]) -> MarkedRow:
        result = outcome.result
        marks = {
            name: isinstance(result, Ok) and is_same(fields[name].value_in(result.response), label, same.get(name))
            for name, label in labels[position].items()
        }
        if key is None:
            outcome = Extracted(position, outcome.row, result, replayed=outcome.replayed)
        return MarkedRow(table.identity(position), outcome, marks)

    return Evaluation([*fields], [marked(position, done[position]) for position in scored], job)


def _read_labels(
    table: LabelledRows, fields: Mapping[str, Field], expected: Mapping[str, str | None]
) -> tuple[list[dict[str, Any]], list[str]]:
    """Give each row's labels by field, and the names of the columns that they came from."""
    labels: list[dict[str, Any]] = [{} for _ in table.rows]
    columns = []
    for name, field in fields.items():
        if (column := expected.get(name, name)) is None:
            continue
        if (cells := table.column(column)) is None:
            if name in expected:
                raise OptionsError(f"no column is named {column!r}, which expected gives for the field {name!r}")
            continue
        columns.append(column)
        for position, cell in enumerate(cells):
            try:
                if cell is not None:
                    labels[position][name] = field.read_label(cell, table.rows[position])
            except ParseError as error:
                if not (table.nulls and cell == NULL):  # A field that cannot be None has a blank there.
                    where = f"the label {cell!r:.200} in row {position + 1} of the column {column!r}"
                    raise OptionsError(f"{where} cannot be read as the field {name!r}: {error}") from None
    if not any(labels):
        raise OptionsError(
            f"the rows have no labels for the answer's fields, {[*fields]}. If a column has another name than its "
            f'field, say so, as in expected={{{next(iter(fields))!r}: "label"}}'
        )
    return labels, columns


def _refuse_labels_in(slots: Collection[str], columns: Collection[str]) -> None:
    for column in columns:
        if any(Wanted([column], []).places_in([slot]) for slot in slots):
            raise _leak(column)


def _leak(column: str) -> OptionsError:
    return OptionsError(
        f"the prompt reads the column {column!r}, which holds labels, so the model would be told the answer. Take it "
        "out of the prompt, or leave its field unscored with expected={field: None}"
    )


def _first_made(make: Callable[[Any], Instruct[T]], table: LabelledRows) -> Instruct[T]:
    """Give the first `Instruct` that a function makes, which shows the answer's type."""
    faults = []
    for row in table.rows:
        try:
            made = make(row)
        except OptionsError as error:
            faults.append(error)
        else:
            require(isinstance(made, Instruct), "what the instruct function returns", "a gx.Instruct", made)
            return made
    raise faults[0]


def _made_without_labels(
    make: Callable[[Any], Instruct[T]], rows: Iterable[Any], columns: Collection[str]
) -> Callable[[Any], Instruct[T]]:
    """Make every row's prompt now, and refuse a function that needs a label. A dict's labels are hidden from it."""
    made: dict[int, Instruct[T] | OptionsError] = {}
    for row in rows:
        hidden = [name for name in row if Wanted([*columns], []).places_in([name])] if isinstance(row, Mapping) else []
        try:
            instruct = made[id(row)] = make({name: row[name] for name in row if name not in hidden} if hidden else row)
        except OptionsError as error:
            made[id(row)] = error
        except KeyError as error:
            if error.args and error.args[0] in hidden:
                raise _leak(error.args[0]) from None
            raise
        else:
            if isinstance(instruct, Instruct):
                _refuse_labels_in(instruct.slots, columns)

    def instruct_for(row: Any) -> Instruct[T]:
        if isinstance(instruct := made[id(row)], OptionsError):
            raise instruct
        return instruct

    return instruct_for
