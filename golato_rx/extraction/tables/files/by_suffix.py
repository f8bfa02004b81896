"""The reader and the writer for each kind of table file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from golato_rx.extraction.tables.column_types import ColumnType
from golato_rx.extraction.tables.columns import AnswerColumns
from golato_rx.extraction.tables.files.delimited import read_delimited
from golato_rx.extraction.tables.files.delimited_writer import DelimitedWriter
from golato_rx.extraction.tables.files.json_lines import JsonLinesWriter, read_json_lines
from golato_rx.extraction.tables.files.parquet import ParquetWriter, read_parquet
from golato_rx.extraction.tables.names import Wanted
from golato_rx.extraction.tables.table import FILE_SLOT, NewRows, Table
from golato_rx.extraction.tables.workbook.editor import WorkbookEditor
from golato_rx.extraction.tables.workbook.plain_writer import PlainSheetWriter
from golato_rx.extraction.tables.workbook.reader import SheetLayout, WorkbookUse, read_xlsx
from golato_rx.values.errors import OptionsError

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx")


class Writer(Protocol):
    """Writes a table with its new columns. Building one refuses what its format cannot hold, before any request.

    `write` may read `answers` more than once.
    """

    def to_cell(self, kind: ColumnType, data: Any, /) -> Any: ...
    def write(self, path: Path, answers: Iterable[NewRows], /) -> None: ...


def suffix_of(path: Path) -> str:
    if path.suffix.lower() not in _SUFFIXES:
        raise OptionsError(f"{path} must end in one of {', '.join(_SUFFIXES)}")
    return path.suffix.lower()


def is_document(path: Path, wanted: Wanted) -> bool:
    """Whether a source file is one row, and no table. One such as `rows.txt` may be either, so the prompt must say."""
    if (suffix := path.suffix.lower()) in _SUFFIXES:
        return False
    if suffix in (".pdf", ".docx") or FILE_SLOT in wanted.slots:
        return True
    raise OptionsError(
        f"{path} must end in one of {', '.join(_SUFFIXES)} to be read as a table. To ask about it as one document, "
        "put {{file}} in the prompt"
    )


def read_table(path: Path, wanted: Wanted, encoding: str | None, sheet: str | int | None, use: WorkbookUse) -> Table:
    """Read the whole file once, so that a fault in its last line is found before the first request."""
    suffix = suffix_of(path)
    try:
        if sheet is not None and suffix != ".xlsx":
            raise OptionsError("sheet is only for xlsx files")
        if encoding is not None and suffix in (".xlsx", ".parquet"):
            raise OptionsError("encoding is only for text files")
        if suffix == ".xlsx":
            return read_xlsx(path, wanted, sheet, use)
        if suffix == ".parquet":
            return read_parquet(path)
        if suffix in (".csv", ".tsv"):
            return read_delimited(path, wanted, encoding)
        return read_json_lines(path, wanted, encoding)
    except OptionsError as error:
        raise OptionsError(f"{path}: {error}") from None


def writer_for(suffix: str, table: Table, columns: AnswerColumns) -> Writer:
    if isinstance(table.layout, SheetLayout):
        return WorkbookEditor(table.layout, columns)
    if suffix == ".xlsx":
        return PlainSheetWriter(table, columns)
    if suffix == ".parquet":
        return ParquetWriter(table, columns)
    return DelimitedWriter(suffix, table, columns) if suffix in (".csv", ".tsv") else JsonLinesWriter(table, columns)
