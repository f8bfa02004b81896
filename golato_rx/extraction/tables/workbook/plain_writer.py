"""Writing a new workbook of one sheet, with values and no formatting."""

import io
import itertools
import zipfile
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from golato_rx.extraction.tables.column_types import ColumnType
from golato_rx.extraction.tables.columns import AnswerColumns
from golato_rx.extraction.tables.table import NewRows, Table
from golato_rx.extraction.tables.workbook.cells import (
    EPOCH_1900,
    MOST_COLUMNS,
    MOST_ROWS,
    CellWriter,
    answer_cell,
    storable,
)
from golato_rx.values.errors import OptionsError

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SHEET = "xl/worksheets/sheet1.xml"
_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd h:mm:ss", time: "h:mm:ss", timedelta: "[h]:mm:ss"}
_FIRST_OWN_FORMAT = 164
_WIDTH = 19  # A date with its time fits. In a column that is too narrow it would show as ###.


def _relationships(**targets: str) -> str:
    each = (f'<Relationship Id="{kind}" Type="{_RELATIONS}/{kind}" Target="{part}"/>' for kind, part in targets.items())
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{"".join(each)}</Relationships>'


def _styles() -> str:
    codes = dict(enumerate(_FORMATS.values(), _FIRST_OWN_FORMAT))
    formats = "".join(f'<numFmt numFmtId="{number}" formatCode="{code}"/>' for number, code in codes.items())
    rest = 'fontId="0" fillId="0" borderId="0"'
    styles = "".join(f'<xf numFmtId="{number}" {rest} xfId="0" applyNumberFormat="1"/>' for number in (0, *codes))
    return (
        f'<styleSheet {_MAIN}><numFmts count="{len(codes)}">{formats}</numFmts>'
        '<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts><fills count="2">'
        '<fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
        f'<borders count="1"><border/></borders><cellStyleXfs count="1"><xf numFmtId="0" {rest}/></cellStyleXfs>'
        f'<cellXfs count="{len(codes) + 1}">{styles}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    )


_OTHER_PARTS = {
    "[Content_Types].xml": (
        f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>'
        f'<Override PartName="/{_SHEET}" ContentType="{_TYPE}.worksheet+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_TYPE}.styles+xml"/></Types>'
    ),
    "_rels/.rels": _relationships(officeDocument="xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": _relationships(worksheet="worksheets/sheet1.xml", styles="styles.xml"),
    "xl/workbook.xml": (
        f'<workbook {_MAIN} xmlns:r="{_RELATIONS}"><bookViews><workbookView/></bookViews>'
        '<sheets><sheet name="Sheet" sheetId="1" r:id="worksheet"/></sheets></workbook>'
    ),
    "xl/styles.xml": _styles(),
}


class PlainSheetWriter:
    """Writes a header and the rows from the first cell of a sheet on."""

    def __init__(self, table: Table, columns: AnswerColumns) -> None:
        self._table, self._names = table, [*table.names, *columns.names]
        _check_size(table.size + 1, len(self._names))
        for number, cells in enumerate(table.rows(), 1):
            for name, cell in zip(table.names, cells, strict=True):
                try:
                    storable(cell)
                except ValueError as error:
                    raise OptionsError(f"{name!r} in row {number} is too long: {error}. Use another format") from None

    def to_cell(self, kind: ColumnType, data: Any) -> Any:
        return answer_cell(kind, data)

    def write(self, path: Path, answers: Iterable[NewRows]) -> None:
        writer = CellWriter("", EPOCH_1900, {kind: style for style, kind in enumerate(_FORMATS, 1)})
        rows = ([*map(storable, cells), *answer] for cells, answer in self._table.beside(answers))
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, xml in _OTHER_PARTS.items():
                archive.writestr(name, _DECLARATION + xml)
            with io.TextIOWrapper(archive.open(_SHEET, "w"), "utf-8", newline="") as sheet:
                widths = f'<cols><col min="1" max="{len(self._names)}" width="{_WIDTH}" customWidth="1"/></cols>'
                sheet.write(f"{_DECLARATION}<worksheet {_MAIN}>{widths}<sheetData>")
                for number, values in enumerate(itertools.chain([[*map(storable, self._names)]], rows), 1):
                    _check_size(number, len(values))
                    cells = [writer.xml(column, number, value) for column, value in enumerate(values, 1)]
                    sheet.write(f'<row r="{number}">{"".join(cells)}</row>')
                sheet.write("</sheetData></worksheet>")


def _check_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise OptionsError(f"a sheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns: use another format")
