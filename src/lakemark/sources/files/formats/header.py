"""Telling the header from the titles above it and the records below."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from lakemark.sources.files import dates, numbers
from lakemark.sources.files.evidence import PLACEHOLDER
from lakemark.sources.files.formats.blocks import Layout, Unreadable, loose

#: The header is looked for in this many rows.
HEAD_ROWS = 100
_REMARK = re.compile(r"# .*|.*:|sep=.?")
#: What a row holds, by the number of its column.
Cells = dict[int, str]


def find_header(rows: Sequence[Sequence[str]], layout: Layout) -> int:
    """Which of the first rows holds the column names."""
    filled = {index: cells for index, row in enumerate(rows) if (cells := _filled(row))}
    if not filled:
        raise Unreadable("has no header row.")
    if layout.format.skip_rows is not None:
        return min(filled)
    widest = max(map(len, filled.values()))
    wide = [index for index, cells in filled.items() if len(cells) * 2 > widest]
    wide = [index for index in wide if not is_remark(filled[index])] or wide
    first = filled[wide[0]]
    if len(first) == widest and expected_names(first, layout) and not any(map(is_value, first)):
        return wide[0]
    header = _header_by_names(filled, wide, layout)
    if header is None:
        placed = {i: {at: c.strip() for at, c in enumerate(rows[i]) if c.strip()} for i in filled}
        header = _header_or_row_above(placed, _header_by_looks(filled, wide), layout)
        _check_is_no_record(filled, wide, header)
        return header
    if sum(any(map(is_value, filled[index])) for index in wide if index < header) > 1:
        raise Unreadable(
            f"seems to have records above its header in row {header + 1}.",
            f"If they are not wanted, set `format: {{skip_rows: {header}}}`.",
        )
    return header


def _header_by_names(filled: dict[int, list[str]], wide: list[int], layout: Layout) -> int | None:
    """The row that names the most known columns. A narrow one has to name several, or nothing else."""
    known = {index: expected_names(cells, layout) for index, cells in filled.items()}
    rows = [
        index
        for index, count in known.items()
        if count >= (1 if index in wide else min(2, len(filled[index])))
    ]
    return max(rows, key=lambda index: (known[index], index in wide), default=None)


def _header_by_looks(filled: dict[int, list[str]], wide: list[int]) -> int:
    header, below = wide[0], filled[wide[1]] if wide[1:] else []
    return wide[1] if len(below) > len(filled[header]) and not any(map(is_value, below)) else header


def _header_or_row_above(rows: dict[int, Cells], full: int, layout: Layout) -> int:
    """The first full row is a record if the header leaves a column unnamed, such as one of notes."""
    below = [cells for index, cells in rows.items() if index > full]
    records = below or list(rows.values())[:0:-1] or [rows[full]]
    usual = Counter(map(frozenset, records)).most_common(1)[0][0]
    top = next((index for index in rows if index < full and _may_be_header(rows, index, full, usual)), None)
    if top is None:
        return full
    names = list(rows[top].values())
    has_free_corner = rows[top].keys() == usual - {min(usual)} and len(set(names)) == len(names) > 1
    has_records = len(names) > 1 and all(rows.get(top + step, {}).keys() == usual for step in range(3))
    if expected_names(names, layout) or (
        full - 1 in rows and (has_free_corner or has_records or _heads_values(rows, top))
    ):
        return top
    raise Unreadable(
        f"may have its header in row {top + 1} (`{names[0]}`), with columns that it does not name, "
        f"or in row {full + 1} (`{next(iter(rows[full].values()))}`), below a title.",
        f"Set `format: {{skip_rows: {top}}}` for the first, or `format: {{skip_rows: {full}}}` for the second.",
    )


def _may_be_header(rows: dict[int, Cells], index: int, full: int, usual: frozenset[int]) -> bool:
    """Whether a row above the `full` one is more than a title, given the columns that records usually fill."""
    cells = rows[index]
    names_most = len(usual.intersection(cells)) * 2 > len(usual) or cells.keys() == usual - {min(usual)}
    if not names_most or is_remark(list(cells.values())):
        return False
    if any(map(is_value, cells.values())) and not any(map(is_value, rows[full].values())):
        return False
    if _heads_values(rows, full):
        return False
    is_apart = any(between not in rows for between in range(index, full))
    return not is_apart or (len(cells) > 1 and max(cells) >= max(usual))


def _heads_values(rows: dict[int, Cells], index: int) -> bool:
    """Whether the row has only words, and one of them stands above numbers or dates."""
    below = [cells for at, cells in rows.items() if at > index][:5]
    columns = (
        [cells[at] for cells in below if not PLACEHOLDER.fullmatch(cells.get(at, ""))]
        for at, name in rows[index].items()
        if not PLACEHOLDER.fullmatch(name)
    )
    return not any(map(is_value, rows[index].values())) and any(c and all(map(is_value, c)) for c in columns)


def _check_is_no_record(filled: dict[int, list[str]], wide: list[int], header: int) -> None:
    values = list(map(is_value, filled[header]))
    below = next((filled[index] for index in wide if index > header), [])
    if any(values) and values == list(map(is_value, below)):
        raise Unreadable(
            f"seems to have no header: row {header + 1} holds `{filled[header][values.index(True)]}`.",
            f"Add a row of column names. If this row is one, set `format: {{skip_rows: {header}}}`.",
        )


def expected_names(row: Iterable[str], layout: Layout) -> int:
    return len(layout.expected.intersection(map(loose, row)))


def is_value(cell: str) -> bool:
    return bool(numbers.form_of(cell) or dates.looks_like_date(cell))


def is_remark(cells: Sequence[str]) -> bool:
    """`User:, Anna` is one, and `Name:, City:` is a header."""
    return bool(_REMARK.fullmatch(cells[0])) and not (cells[1:] and all(c.endswith(":") for c in cells))


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in map(str.strip, row) if cell]
