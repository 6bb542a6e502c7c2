"""The table in rows that people laid out, with padding, gaps and repeated headers in it and totals below."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.buffers import text_buffers
from lakemark.sources.files.formats.blocks import Block, Layout, check_width, loose
from lakemark.sources.files.formats.totals import checked_for_subtotals, without_totals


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
    has_totals = layout.format.totals
    for block in blocks:
        if len((block := _tidy(block, header, layout)).lines):
            yield checked_for_subtotals(held) if held is first and has_totals is not False else held
            held = block
    if has_totals is False:
        yield held
    else:
        yield checked_for_subtotals(without_totals(held, is_whole=held is first, is_stated=bool(has_totals)))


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
    return block.only(pa.array(~unwanted)) if unwanted.any() else block


def _trimmed(values: pa.Array) -> pa.Array:
    # As signed bytes, everything beyond ASCII is below the space too.
    if text_buffers(values)[1].view(np.int8).min(initial=127) > ord(" "):
        return values
    trimmed = pc.utf8_trim_whitespace(values)
    blank = pc.equal(trimmed, "")
    return pc.if_else(blank, None, trimmed) if blank.true_count else trimmed
