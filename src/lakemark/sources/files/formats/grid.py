"""Finding the table in rows that people laid out: titles above it, gaps and headers in it, totals below."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.buffers import text_buffers
from lakemark.sources.files import dates, numbers
from lakemark.sources.files.formats.blocks import Block, Layout, Unreadable, check_width, loose

#: The header is looked for in this many rows.
HEAD_ROWS = 100
_TOTAL = re.compile(
    r"(?i)(grand |overall )?(totals?|sum|result)\W*|(gesamt)?(summe|ergebnis)\W*|gesamt\W*|\*+"
)
#: SAP marks subtotals with stars, and Excel writes `1000 Total`.
_SUBTOTAL = r"(?i)^\*+( |$)|(^| )(total|result|summe|ergebnis)$"
_REMARK = re.compile(r"# .*|.*:|sep=.?")


def find_header(rows: Sequence[Sequence[str]], layout: Layout) -> int:
    """Which of the first rows holds the column names."""
    filled = {index: cells for index, row in enumerate(rows) if (cells := _filled(row))}
    if not filled:
        raise Unreadable("has no header row.")
    if layout.format.skip_rows is not None:
        return min(filled)
    widest = max(map(len, filled.values()))
    wide = [index for index, cells in filled.items() if len(cells) * 2 > widest]
    wide = [index for index in wide if not _REMARK.fullmatch(filled[index][0])] or wide
    first = filled[wide[0]]
    if len(first) == widest and expected_names(first, layout) and not any(map(is_value, first)):
        return wide[0]
    header = _header_by_names(filled, wide, layout)
    if header is None:
        return _header_by_looks(filled, wide)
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
    if len(below) > len(filled[header]) and not any(map(is_value, below)):
        return wide[1]
    values = list(map(is_value, filled[header]))
    if any(values) and values == list(map(is_value, below)):
        raise Unreadable(
            f"seems to have no header: row {header + 1} holds `{filled[header][values.index(True)]}`.",
            f"Add a row of column names. If this row is one, set `format: {{skip_rows: {header}}}`.",
        )
    return header


def expected_names(row: Iterable[str], layout: Layout) -> int:
    return len(layout.expected.intersection(map(loose, row)))


def column_names(header: Sequence[str]) -> list[str]:
    """A name for each column; the second `Currency` is `Currency_2`."""
    check_width(len(header))
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = stem = " ".join(cell.split()) or f"column_{number}"
        repeat = 1
        while name in names:
            repeat += 1
            name = f"{stem}_{repeat}"
        names[name] = None
    return list(names)


def records(blocks: Iterator[Block], header: Sequence[str], layout: Layout) -> Iterator[Block]:
    """Blocks of cells, less their padding and the rows that are no records."""
    held = first = _tidy(next(blocks), header, layout)
    for block in blocks:
        if len((block := _tidy(block, header, layout)).lines):
            yield _checked_for_subtotals(held) if held is first else held
            held = block
    yield _checked_for_subtotals(_without_totals(held, is_whole=held is first))


def may_hold_totals(block: Block) -> bool:
    """False proves that no stretch of these rows would be found to end with totals."""
    for name, values in block.columns.items():
        if values.null_count < len(values):
            if (
                values.null_count
                or pc.match_substring_regex(values, f"{_SUBTOTAL}|^({_TOTAL.pattern})$").true_count
            ):
                return True
            if name not in block.unnamed:
                break
    return False


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in map(str.strip, row) if cell]


def is_value(cell: str) -> bool:
    return bool(numbers.form_of(cell) or dates.looks_like_date(cell))


def _tidy(block: Block, header: Sequence[str], layout: Layout) -> Block:
    columns = {
        name: values if layout.verbatim and loose(name) in layout.verbatim else _trimmed(values)
        for name, values in block.columns.items()
    }
    named = {name: cell.strip() for name, cell in zip(columns, header, strict=True) if cell.strip()}
    block = replace(block, columns=columns, unnamed=frozenset(columns.keys() - named.keys()))
    unwanted = np.full(len(block.lines), all(values.null_count for values in columns.values()))
    for values in columns.values() if unwanted.any() else ():
        unwanted &= values.is_null().to_numpy(zero_copy_only=False)
    # Lists repeat the header on each page, and so do files that were joined end to end.
    name, cell = list(named.items())[-1]
    for row in pc.indices_nonzero(pc.equal(columns[name], cell)).to_pylist():
        unwanted[row] = all(loose(columns[name][row].as_py() or "") == loose(named[name]) for name in named)
    return _only(block, pa.array(~unwanted)) if unwanted.any() else block


def _trimmed(values: pa.Array) -> pa.Array:
    # As signed bytes, everything beyond ASCII is below the space too.
    if text_buffers(values)[1].view(np.int8).min(initial=127) > ord(" "):
        return values
    trimmed = pc.utf8_trim_whitespace(values)
    blank = pc.equal(trimmed, "")
    return pc.if_else(blank, None, trimmed) if blank.true_count else trimmed


def _only(block: Block, wanted: pa.Array) -> Block:
    columns = {name: values.filter(wanted) for name, values in block.columns.items()}
    return replace(block, columns=columns, lines=block.lines.filter(wanted))


def _without_totals(block: Block, *, is_whole: bool) -> Block:
    count = len(block.lines)
    if count < 2:
        return block
    cells = [(values, cell) for values in block.columns.values() if (cell := values[-1].as_py())]
    if len(cells) < 2 or not _TOTAL.fullmatch(label := cells[0][1]):
        if not _ends_with_bare_totals(block, is_whole=is_whole):
            return block
        if is_whole:
            return _less_last_row(block)
        raise _unproven_totals(block)
    sums = [values for values, cell in cells[1:] if numbers.form_of(cell)]
    # A supplier may be called Total, so the label alone proves nothing.
    if label not in cells[0][0][:-1].to_pylist() and any(map(numbers.ends_with_sum, sums)):
        return _less_last_row(block)
    if len(sums) == len(cells) - 1 and any(
        not v[-1].is_valid and v.null_count == 1 for v in block.columns.values()
    ):
        raise _unproven_totals(block)
    return block


def _unproven_totals(block: Block) -> Unreadable:
    return Unreadable(
        f"seems to end with a row of totals on line {block.lines[-1]}.", "Export it without that row."
    )


def _ends_with_bare_totals(block: Block, *, is_whole: bool) -> bool:
    """SAP gives the totals in a workbook no label: only that row has no first value, and an amount adds up."""
    first, *others = (values for name, values in block.columns.items() if name not in block.unnamed)
    if len(first) < 3 or first.null_count != 1 or first[-1].is_valid:
        return False
    # Whole numbers add up by chance, as 1, 2 and 3 do.
    amounts = (
        values
        for values in others
        if (form := numbers.form_of(values[-1].as_py() or "")) and (form.mark or form.digits > 2)
    )
    return any(numbers.ends_with_sum(values, of_more=not is_whole) for values in amounts)


def _less_last_row(block: Block) -> Block:
    count, line = len(block.lines), block.lines[-1].as_py()
    kept = _only(block, pa.array(np.arange(count) < count - 1))
    return replace(
        kept, notices=(*block.notices, f"ends with a row of totals on line {line}, which was left out.")
    )


def _checked_for_subtotals(block: Block) -> Block:
    """Their rows cannot all be told from records: SAP marks only the first of several currencies."""
    filled = [(name, values) for name, values in block.columns.items() if values.null_count < len(values)]
    if not any(values.null_count for _, values in filled[1:]):
        return block
    (name, labels), *others = filled
    row = pc.index(pc.match_substring_regex(labels, _SUBTOTAL), True).as_py()
    if row < 1:
        return block
    has_gaps = any(values[row - 1].is_valid and not values[row].is_valid for _, values in others)
    sums = [values[: row + 1] for _, values in others if numbers.form_of(values[row].as_py() or "")]
    is_margin = name in block.unnamed and labels[:row].null_count == row
    if has_gaps and sums and (is_margin or any(map(numbers.ends_with_sum, sums))):
        raise Unreadable(
            f"has subtotals among its records, such as `{labels[row]}` on line {block.lines[row]}.",
            "Export it without totals and subtotals.",
        )
    return block
