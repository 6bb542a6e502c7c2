"""Telling rows of totals, and the footer below them, from records."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.sources.files import dates, numbers
from lakemark.sources.files.formats.blocks import Block, Unreadable
from lakemark.sources.files.formats.header import is_remark

_WORD = r"(grand |overall |gesamt)?(totals?|sum|result|summe|ergebnis)|gesamt"
_LABEL = re.compile(rf"(?i)({_WORD})\W*|\*+")
#: `Total 2024` begins like a label, and so does `Total Energies`.
_LABEL_START = re.compile(rf"(?i)^(({_WORD})\b|\*+$)")
#: No supplier is called this.
_CERTAIN_LABEL = re.compile(r"(?i)grand |overall |gesamt\w")
#: SAP marks subtotals with stars, and Excel writes `1000 Total`.
_SUBTOTAL = rf"(?i)^\*+( |$)|(^| )({_WORD}):?$"
_FOOTER_ROWS = 10
#: SAP writes no number, date or time with these.
_ZEROS = "0.,:-/"
#: The columns that a row has a value in, each with that value.
Row = list[tuple[pa.Array, str]]


def may_hold_totals(block: Block) -> bool:
    """False proves that no stretch of these rows would be found to end with totals."""
    for name, values in block.columns.items():
        if values.null_count < len(values):
            if (
                values.null_count
                or pc.match_substring_regex(values, f"{_SUBTOTAL}|{_LABEL_START.pattern}").true_count
            ):
                return True
            if name not in block.unnamed:
                break
    return False


def without_totals(block: Block, *, is_whole: bool, is_stated: bool) -> Block:
    """The last block of a file, which `is_whole` if it is the first too."""
    count = end = len(block.lines)
    while end > max(count - _FOOTER_ROWS, 1) and _is_footer([cell for _, cell in _row(block, end - 1)]):
        end -= 1
    table = block if end == count else _first_rows(block, end)
    if end < 2:
        return block
    is_total = _ends_with_totals(table, is_whole=is_whole)
    if is_total is False and not (is_stated and _LABEL.fullmatch(_row(table, -1)[0][1])):
        return block
    if not is_stated and (is_total is None or (end < count and not _is_apart(block, end))):
        raise _unproven(table)
    what = "which was left out" if end == count else "which was left out with the footer below it"
    notice = f"ends with a row of totals on line {table.lines[-1]}, {what}."
    return replace(_first_rows(block, end - 1), notices=(*block.notices, notice))


def checked_for_subtotals(block: Block) -> Block:
    """Their rows cannot all be told from records: SAP marks only the first of several currencies."""
    filled = [(name, values) for name, values in block.columns.items() if values.null_count < len(values)]
    if len(filled) < 2:
        return block
    (name, labels), *others = filled
    row = pc.index(pc.match_substring_regex(labels, _SUBTOTAL), True).as_py()
    if row < 0:
        return block
    # Totals in the first row are those of the rows below.
    sums = [v[: row + 1] if row else v[::-1] for _, v in others if numbers.form_of(v[row].as_py() or "")]
    if row and any(values[row - 1].is_valid and not values[row].is_valid for _, values in others):
        is_margin = name in block.unnamed and labels[:row].null_count == row
        is_total = bool(sums) and (is_margin or any(map(numbers.ends_with_sum, sums)))
    else:
        is_total = bool(_LABEL.fullmatch(labels[row].as_py())) and _add_up(sums) and len(sums[0]) > 2
    if is_total:
        raise Unreadable(
            f"has subtotals among its records, such as `{labels[row]}` on line {block.lines[row]}.",
            "Export it without totals and subtotals. If that is a record, set `format: {totals: false}`.",
        )
    return block


def _ends_with_totals(block: Block, *, is_whole: bool) -> bool | None:
    """None where the last row may as well be a record."""
    (labels, label), *others = row = _row(block, -1)
    sums = [values for values, cell in others if numbers.form_of(cell)]
    if not others or not _LABEL.fullmatch(label):
        if (is_total := _ends_with_bare_totals(block, row, is_whole=is_whole)) is not False:
            return is_total
        is_named = _LABEL_START.match(label) and len(labels) > 2
        if is_named and any(_is_amount(v[-1].as_py()) and numbers.ends_with_sum(v) for v in sums):
            return None
        return False
    # A supplier may be called Total, so the label alone proves nothing.
    is_new = label not in labels[:-1].to_pylist()
    if is_new and _add_up(sums) and not _is_dated(others):
        return True
    has_gaps = any(not v[-1].is_valid and v.null_count == 1 for v in block.columns.values())
    is_likely = not is_whole or _is_apart(block, -1) or _CERTAIN_LABEL.match(label)
    if (has_gaps and len(sums) == len(others)) or (
        is_new and any(is_likely or numbers.ends_with_sum(values) for values in sums)
    ):
        return None
    return False


def _ends_with_bare_totals(block: Block, row: Row, *, is_whole: bool) -> bool | None:
    """SAP gives the totals in a workbook no label: only that row has no first value, and it has sums and units."""
    first = next(values for name, values in block.columns.items() if name not in block.unnamed)
    if len(first) < 3 or first.null_count != 1 or first[-1].is_valid:
        return False
    if _is_dated(row):
        return False
    if not any(_is_amount(cell) and numbers.ends_with_sum(v, of_more=not is_whole) for v, cell in row):
        return False
    if is_whole and all(_belongs_to_totals(values, cell) for values, cell in row):
        return True
    return None


def _belongs_to_totals(values: pa.Array, cell: str) -> bool:
    if not cell.strip(_ZEROS):
        return True
    if numbers.form_of(cell):
        return numbers.ends_with_sum(values)
    is_unit = len(cell) <= 3 and cell in values[:-1].to_pylist()
    return is_unit or bool(_LABEL_START.match(cell) or re.search(_SUBTOTAL, cell))


def _add_up(sums: list[pa.Array]) -> bool:
    """An amount that ends with its sum is proof. Small whole numbers do so by chance, as 1, 2 and 3 do."""
    proven = [values for values in sums if numbers.ends_with_sum(values)]
    return 0 < len(proven) == len(sums) or any(
        _is_amount(values[-1].as_py()) or len(values) > 3 for values in proven
    )


def _is_amount(cell: str) -> bool:
    return bool((form := numbers.form_of(cell)) and (form.mark or form.digits > 2))


def _is_dated(row: Row) -> bool:
    """Totals may repeat a date that all records share, but have none of their own."""
    return any(cell.strip(_ZEROS) and dates.looks_like_date(cell) and len(v.unique()) > 1 for v, cell in row)


def _is_apart(block: Block, row: int) -> bool:
    return bool(block.lines[row].as_py() - block.lines[row - 1].as_py() > 1)


def _is_footer(cells: list[str]) -> bool:
    is_lone_text = len(cells) == 1 and not numbers.form_of(cells[0])
    return is_lone_text or (is_remark(cells) and not _LABEL_START.match(cells[0]))


def _row(block: Block, index: int) -> Row:
    return [(values, cell) for values in block.columns.values() if (cell := values[index].as_py())]


def _first_rows(block: Block, count: int) -> Block:
    return block.only(pa.array(np.arange(len(block.lines)) < count))


def _unproven(block: Block) -> Unreadable:
    # Subtotals are the likeliest reason that a total does not add up.
    checked_for_subtotals(_first_rows(block, len(block.lines) - 1))
    return Unreadable(
        f"seems to end with a row of totals on line {block.lines[-1]}, which may as well be a record.",
        "Set `format: {totals: true}` to leave it out, or `format: {totals: false}` to load it.",
    )
