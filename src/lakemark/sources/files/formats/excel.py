"""Workbooks: Excel's formats and OpenDocument."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa

from lakemark.errors import missing_extra
from lakemark.frozen import frozen
from lakemark.names import find_name, suggestion
from lakemark.sources.files.formats import grid
from lakemark.sources.files.formats.blocks import (
    BLOCK_CELLS,
    Block,
    Layout,
    Unreadable,
    block_of_cells,
    cell_text,
    numbered,
)
from lakemark.sources.files.formats.header import HEAD_ROWS, expected_names, find_header
from lakemark.sources.files.formats.xlsx import Display, check_extent, display_of

try:
    from python_calamine import (
        CalamineError,
        CalamineWorkbook,
        CellError,
        PasswordError,
        SheetTypeEnum,
        SheetVisibleEnum,
    )
except ImportError:
    raise missing_extra("Reading a workbook", "excel") from None

#: A sheet is held in memory whole.
MAX_UNPACKED_BYTES = 500 * 2**20
_DAMAGE = (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError, NotImplementedError)


@frozen
class _Sheet:
    name: str
    #: The first rows as text, beginning after `skip_rows`.
    head: list[list[str]]
    cells: Any

    @property
    def is_table(self) -> bool:
        return sum(len([*filter(None, row)]) > 1 for row in self.head) > 1


def excel_blocks(file: pa.NativeFile, layout: Layout) -> Iterator[Block]:
    try:
        archive = zipfile.ZipFile(file) if file.read_at(2, 0) == b"PK" else None
        sheet, notices = _choose_sheet(_open(file, archive), archive, layout)
        display = display_of(archive, sheet.name) if archive else Display()
    except PasswordError:
        raise Unreadable("is protected by a password.", "Save it without one.") from None
    except _DAMAGE as error:
        raise Unreadable(f"is not a whole workbook that can be read: {error}.") from None
    index = find_header(sheet.head, layout)
    used = (layout.format.skip_rows or 0) + index + 1
    blocks = _blocks(sheet, grid.column_names(sheet.head[index]), used, display)
    for block in grid.records(blocks, sheet.head[index], layout):
        yield replace(
            block, notices=block.notices + notices, serial_dates="anywhere" if display.serial_dates else None
        )


def _open(file: pa.NativeFile, archive: zipfile.ZipFile | None) -> CalamineWorkbook:
    size = sum(member.file_size for member in archive.infolist()) if archive else file.size()
    if size > MAX_UNPACKED_BYTES:
        raise Unreadable(f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB.", "Save it as CSV.")
    return CalamineWorkbook.from_filelike(io.BytesIO(file.read_at(file.size(), 0)))


def _choose_sheet(
    workbook: CalamineWorkbook, archive: zipfile.ZipFile | None, layout: Layout
) -> tuple[_Sheet, tuple[str, ...]]:
    names, wanted = workbook.sheet_names, layout.format.sheet
    if wanted is not None:
        by_number = dict(enumerate(names, 1))
        if not (name := find_name(str(wanted), names) or (isinstance(wanted, int) and by_number.get(wanted))):
            raise Unreadable(f"has no sheet `{wanted}`.", suggestion(str(wanted), names))
        return _load(workbook, archive, name, layout), ()
    sheets = [
        _load(workbook, archive, about.name, layout)
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    sheets = [sheet for sheet in sheets if sheet.head]
    if not sheets:
        raise Unreadable("has no header row.")
    best = max(sheets, key=lambda s: (max(expected_names(row, layout) for row in s.head), s.is_table))
    others = [sheet for sheet in sheets if sheet is not best and sheet.is_table]
    header = best.head[find_header(best.head, layout)]
    if twin := next((sheet for sheet in others if header in sheet.head), None):
        raise Unreadable(
            f"has the same table on the sheets `{best.name}` and `{twin.name}`.",
            "Name one with `format.sheet`, and read the other with a second sync.",
        )
    notice = "also has a table on the sheet `{}`, which was not read. `format.sheet` chooses the sheet."
    return best, tuple(notice.format(sheet.name) for sheet in others)


def _load(workbook: CalamineWorkbook, archive: zipfile.ZipFile | None, name: str, layout: Layout) -> _Sheet:
    if archive:
        check_extent(archive, name)
    cells = workbook.get_sheet_by_name(name, load_merged_cells=False)
    head = islice(_rows(cells, layout.format.skip_rows or 0), HEAD_ROWS)
    return _Sheet(name, [["" if c is None else cell_text(c) for c in _plain(row)] for row in head], cells)


def _rows(cells: Any, skipped: int) -> Iterator[list[object]]:
    rows = cells.iter_rows(preserve_errors=True, empty_as_none=True) if cells.height else ()
    return islice(rows, skipped, None)


def _plain(cells: Sequence[object]) -> Sequence[object]:
    if "" not in cells and CellError not in set(map(type, cells)):
        return cells
    return [cell.value if type(cell) is CellError else None if cell == "" else cell for cell in cells]


def _blocks(sheet: _Sheet, names: list[str], used: int, display: Display) -> Iterator[Block]:
    rows = _as_shown(_rows(sheet.cells, used), used + 1, sheet.cells.start[1], display)
    while True:
        batch = list(islice(rows, BLOCK_CELLS // len(names)))
        columns = ((name, _plain([row[index] for row in batch])) for index, name in enumerate(names))
        yield block_of_cells(columns, numbered(used + 1, len(batch)))
        if not batch:
            return
        used += len(batch)


def _as_shown(
    rows: Iterator[list[object]], first: int, margin: int, display: Display
) -> Iterator[list[object]]:
    """815 that is shown as `00815` is a code, and a label that spans several records belongs to each."""
    spans = defaultdict(list)
    for column, top, end in display.merged:
        spans[top].append((column - margin, end))
    labels: dict[int, tuple[object, int]] = {}
    for number, row in enumerate(rows, first):
        for column, digits in display.digits.items():
            cell = row[column - margin] if number in digits and 0 <= column - margin < len(row) else None
            if isinstance(cell, float) and cell.is_integer() and cell >= 0:
                row[column - margin] = cell_text(cell).zfill(digits[number])
        for index, end in spans.get(number, ()):
            if 0 <= index < len(row) and row[index] is not None:
                labels[index] = (row[index], end)
        for index, (label, end) in labels.items() if labels and any(cell is not None for cell in row) else ():
            if number <= end and row[index] is None:
                if isinstance(label, float):
                    raise Unreadable(
                        f"has the number {label:.15g} in a cell that is merged "
                        f"over row {number} and those above, where it may count for each row or only once.",
                        "Unmerge the cells, and fill in those that it is meant for.",
                    )
                row[index] = label
        yield row
