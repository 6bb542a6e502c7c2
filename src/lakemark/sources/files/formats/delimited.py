"""CSV and other delimited text.

Arrow parses a chunk that is regular. It forgives too much to judge the others, which go through `csv`.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from lakemark.sources.files import numbers
from lakemark.sources.files.formats import grid
from lakemark.sources.files.formats.blocks import BLOCK_CELLS, MAX_RECORD_BYTES, Block, Layout, Unreadable
from lakemark.sources.files.formats.header import HEAD_ROWS, find_header, is_value
from lakemark.sources.files.formats.lines import count_lines, decoded, line_ends, not_utf8

_SEPARATORS = "\t;|,"
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)|.+")
#: The line of dashes that SAP draws across a list.
_RULE = re.compile(r"[|+]?-{10}[-|+]*")

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
_SHORT_ROWS = (
    "has rows with fewer values than its header. Their last ones were taken to be empty; "
    "`format.short_rows` confirms or forbids that."
)


def delimited_blocks(chunks: Iterator[bytes], layout: Layout) -> Iterator[Block]:
    first = next(chunks, b"")
    skipped = layout.format.skip_rows or 0
    lines = [line[0] for line in islice(_LINE.finditer(first), skipped + HEAD_ROWS)]
    head = list(io.StringIO(decoded(b"".join(lines[skipped:]), skipped + 1), newline=""))
    if head and "\0" in head[0]:
        raise not_utf8(skipped + 1)
    separator = layout.format.separator or _guess_separator(head)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows = [(row, skipped + reader.line_num) for row in reader]
    index = find_header([[] if _is_blank(row) else row for row, _ in rows], layout)
    header, used = rows[index]
    # Some programs end each record with a separator, but not the header.
    below = next((row for row, _ in rows[index + 1 :] if not _is_blank(row)), [])
    if not any(map(str.strip, below[len(header) :])):
        header = header + [""] * (len(below) - len(header))
    parser = _Parser(separator, grid.column_names(header), used + 1, layout.format.short_rows)
    body = chain([first[sum(map(len, lines[:used])) :]], chunks)
    return grid.records(parser.blocks(body), header, layout)


def _guess_separator(head: list[str]) -> str:
    if head and (stated := re.fullmatch(r'"?sep=([!-~\t])"?\s*', head[0])):
        return stated[1]

    def fit(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in csv.reader(head, delimiter=separator) if len(row) > 1)
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        if separator == "\t":
            # Values hardly ever hold tabs, and rows between tabs may be short.
            return widths.total(), width
        # Semicolons come with decimal commas, so a comma has to divide more rows evenly to win.
        return widths[width], 0 if separator == "," else width

    # A header has a comma that is not between digits. Where none is, they are all in numbers.
    text = re.sub(r"(?<=\d),(?=\d)", "", "".join(head))
    best = max((separator for separator in _SEPARATORS if separator in text), key=fit, default=",")
    # In a single column, a sign that a few values hold is no separator: a table's last row has it too.
    last = [line for line in head if line.strip() and not _RULE.match(line)][-2:]
    if best != "," and any(best in line for line in last):
        return best
    filled = [line.strip() for line in head if line.strip()]
    divided = [line for line in filled if "," in line]
    if divided and "," not in filled[0] and all(map(numbers.form_of, divided)):
        raise Unreadable(
            f"seems to have one column, with a comma inside numbers such as `{divided[0]}`.",
            'If so, set `format: {separator: ";"}`.',
        )
    return ","


def _is_blank(row: list[str]) -> bool:
    text = "".join(row).strip()
    return not text or bool(_RULE.fullmatch(text))


@dataclass
class _Parser:
    separator: str
    names: list[str]
    #: The line on which the next record begins.
    line: int
    short_rows: bool | None

    def blocks(self, chunks: Iterator[bytes]) -> Iterator[Block]:
        rest = b""
        for chunk in chunks:
            chunk = rest + chunk
            if regular := self._regular(chunk):
                block, rest = regular
                yield block
            else:
                rest = yield from self._irregular(chunk)
            if len(rest) > MAX_RECORD_BYTES:
                raise Unreadable(
                    f"has a quote on line {self.line} that is not closed within {MAX_RECORD_BYTES >> 20} MB."
                )
        if rest:
            raise Unreadable(f"ends inside a quoted value of line {self.line}, so it seems to be cut off.")

    def _regular(self, chunk: bytes) -> tuple[Block, bytes] | None:
        """The chunk's complete records, and the start of one that goes on in the next chunk."""
        end, last_lines = len(chunk), None
        if b'"' in chunk:
            if not (found := _quoted_records(chunk, self.separator)):
                return None
            end, last_lines = found
        # Arrow would make a whole row of each empty line.
        if (count_lines(chunk) if last_lines is None else len(last_lines)) * len(self.names) > 2 * end:
            return None
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(chunk)[:end]),
                arrow_csv.ReadOptions(column_names=self.names, use_threads=False, block_size=end + 1),
                arrow_csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=last_lines is not None and '"',
                    ignore_empty_lines=False,
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=not chunk.isascii(),
                    column_types=dict.fromkeys(self.names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        starts = self.line + (
            np.arange(len(table) + 1) if last_lines is None else np.append(0, last_lines + 1)
        )
        self.line = int(starts[-1])
        return self._block(columns, pa.array(starts[:-1], pa.int64())), chunk[end:]

    def _irregular(self, chunk: bytes) -> Generator[Block, None, bytes]:
        lines = list(io.StringIO(decoded(chunk, self.line), newline=""))
        spaced = f'{self.separator} "'.encode() in chunk
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=spaced, strict=True)
        rows, starts, above, done = list[list[str]](), list[int](), list[str](), 0
        while done < len(lines):
            try:
                row = next(reader)
            except csv.Error as error:
                if "end of data" in str(error):
                    break
                # SAP quotes nothing, so `"A" grade` is a value. Across lines there is no telling.
                row = lines[done].rstrip("\r\n").split(self.separator)
                if reader.line_num > done + 1 or len(row) != len(self.names):
                    raise Unreadable(
                        f"has a stray quote in the record on line {self.line + done}.",
                        'Put the value in quotes and double the quotes inside it: "3"" nail".',
                    ) from None
            if not _is_blank(row):
                if len(rows) * len(self.names) > BLOCK_CELLS:
                    yield self._block_of_rows(rows, starts)
                    rows, starts = [], []
                self._check_length(row, above, lines[reader.line_num - 1], self.line + done)
                rows.append(above := row)
                starts.append(self.line + done)
            done = reader.line_num
        self.line += done
        yield self._block_of_rows(rows, starts)
        return "".join(lines[done:]).encode()

    def _block_of_rows(self, rows: list[list[str]], starts: list[int]) -> Block:
        by_column = islice(zip_longest(self.names, *rows), len(self.names))
        columns = [pa.array([cell or None for cell in cells], pa.string()) for _, *cells in by_column]
        block = self._block(columns, pa.array(starts, pa.int64()))
        is_unstated = self.short_rows is None and any(len(row) < len(self.names) for row in rows)
        return replace(block, notices=(_SHORT_ROWS,)) if is_unstated else block

    def _check_length(self, row: list[str], above: list[str], text: str, line: int) -> None:
        width = len(self.names)
        if len(row) == width or (len(row) > width and _is_blank(row[width:])):
            return
        cause = "A value may hold the separator without quotes."
        advice = f"set `format.separator` (now {self.separator!r}) or `format.skip_rows`"
        if len(row) < width and not text.endswith(("\r", "\n")):
            cause, advice = "It seems to be cut off.", "end its last line if it is whole"
        elif len(row) < width:
            if self._may_be_short(row, above):
                return
            cause = "A value may hold a line break without quotes."
            advice = f"{advice}. If rows leave out their last empty values, set `format.short_rows`"
        raise Unreadable(
            f"has {len(row)} value{'s' * (len(row) > 1)} on line {line}, where its header has {width}. {cause}",
            f"Export it again, or {advice}.",
        )

    def _may_be_short(self, row: list[str], above: list[str]) -> bool:
        """Lists with tabs leave out the empty end of a row. A footer or the rest of a broken row is short too."""
        if self.short_rows is not None:
            return self.short_rows
        if self.separator != "\t" or (len(row) == 1 and len(self.names) > 2):
            return False
        completes_above = len(above) + len(row) - 1 == len(self.names)
        return not completes_above or all(not c or is_value(c) for c in (above[0].strip(), row[0].strip()))

    def _block(self, columns: list[pa.Array], lines: pa.Array) -> Block:
        named = dict(zip(self.names, columns, strict=True))
        return Block(named, lines, point=self.separator == ",", serial_dates="alone", may_be_rounded=True)


def _quoted_records(chunk: bytes, separator: str) -> tuple[int, NDArray[np.intp]] | None:
    """Where the last complete record ends, and each record's last line, counted from 0.

    None unless every quote belongs to a quoted value. Otherwise Arrow may run lines together without a word.
    """
    data = np.frombuffer(chunk, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    may_adjoin = np.zeros(256, bool)
    may_adjoin[list(f'{separator}"\r\n'.encode())] = True
    if not all(may_adjoin[data.take(at, mode="clip")].all() for at in (quotes[::2] - 1, quotes[1::2] + 1)):
        return None
    ends = line_ends(chunk)
    if not chunk.endswith((b"\r", b"\n")):
        ends = np.append(ends, len(chunk) - 1)
    last_lines = np.flatnonzero(np.searchsorted(quotes, ends, "right") % 2 == 0)
    return (int(ends[last_lines[-1]]) + 1, last_lines) if len(last_lines) else None
