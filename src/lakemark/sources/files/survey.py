"""A look at a file before it is read: its columns, and the customs by which its values are written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf

import pyarrow as pa

from lakemark.config.sync import FileFormat
from lakemark.errors import DataError
from lakemark.frozen import frozen
from lakemark.lake.storage import Storage, Stored
from lakemark.sources.files import dates
from lakemark.sources.files.dates import DAY_FIRST, MONTH_FIRST, Serials
from lakemark.sources.files.evidence import Evidence, Kind
from lakemark.sources.files.folder import opened
from lakemark.sources.files.formats import is_workbook, read_blocks
from lakemark.sources.files.formats.blocks import BLOCK_BYTES, Block, Layout, loose

MARKS, ORDERS = frozenset(".,"), frozenset((DAY_FIRST, MONTH_FIRST))
_KEPT_WORKBOOK_BYTES = 100 * 2**20


@frozen
class Bundle:
    """Small files that are read as one text: the lines above the records, and then each file's records."""

    files: tuple[Stored, ...]
    head: bytes
    #: The line of that text on which each file's records begin, and then the line after the last.
    starts: tuple[int, ...]


@dataclass
class Survey:
    stored: Stored
    format: FileFormat
    #: By the file's own names for its columns.
    evidence: dict[str, Evidence] = field(default_factory=dict)
    first_line: int = 1
    #: How many records were looked at, and whether those are all.
    rows: int = 0
    whole: bool = False
    estimated_rows: int = 0
    point: bool = False
    sparse: bool = False
    serial_dates: Serials | None = None
    #: The customs that the file's columns prove between them.
    customs: frozenset[str] = frozenset()
    #: All the records, where they are few enough to keep for the read.
    blocks: tuple[Block, ...] = ()
    #: What was surveyed, if that is more than `stored`.
    bundle: Bundle | None = None

    def custom(self, evidence: Evidence, hint: str, choices: frozenset[str]) -> str:
        """A column's decimal mark, or its order of day and month. Empty unless all signs agree.

        The sync's word comes first, then the column's own values, then other columns and earlier files.
        """
        if stated := choices.intersection(_stated_customs(self.format)):
            return min(stated)
        signs = choices & evidence.customs or choices & (self.customs | set(hint))
        if not signs and self.point and choices == MARKS and "," not in evidence.doubts:
            return "."
        return min(signs) if len(signs) == 1 else ""

    def customs_of(self, evidence: Evidence) -> frozenset[str]:
        """What this file teaches about a column, for the files after it."""
        return evidence.customs or (self.customs if evidence.doubts else frozenset())

    def has_serial_dates(self, evidence: Evidence) -> bool:
        """Whether the numbers in this column, if it is one of dates, count days."""
        return self.serial_dates == "anywhere" or (self.serial_dates == "alone" and evidence.has_only_serials)

    def refuse_doubt(self, name: str, doubt: str) -> DataError:
        line, value = self.evidence[name].doubts[doubt]
        if doubt == "century":
            readings, keys = (
                "has a year of two digits",
                "`format: {date_format: DD.MM.YY}`, or as it is written",
            )
        elif doubt == "order":
            readings = "may have the day or the month first"
            keys = "`format: {date_format: DD/MM/YYYY}` or `format: {date_format: MM/DD/YYYY}`"
        else:
            readings = f"may have `{doubt}` as its decimal mark or between thousands"
            keys = '`format: {decimal: ","}` or `format: {decimal: "."}`'
        return DataError(
            f"The value `{value}` in column {name} of {self.stored.path}, line {line}, is ambiguous: "
            f"it {readings}.",
            f"Set {keys}. If the column is text, set `types: {{{name}: string}}`.",
        )

    def observe(self, block: Block, layout: Layout) -> None:
        if not self.rows and len(block.lines):
            self.first_line = block.lines[0].as_py()
        self.rows += len(block.lines)
        self.point, self.sparse, self.serial_dates = block.point, block.sparse, block.serial_dates
        pattern = dates.strptime_pattern(self.format.date_format)
        for name, values in block.columns.items():
            filled = values.null_count < len(values)
            if name in block.unnamed and not filled:
                continue
            evidence = self.evidence.setdefault(name, Evidence())
            evidence.coded |= name in block.coded
            if block.declared and values.type not in evidence.declared:
                evidence.declared += (values.type,)
            # What a format declares as text stays text, unless the sync knows the column as something else.
            is_text = loose(name) in layout.texts or (block.declared and loose(name) not in layout.expected)
            if values.type == pa.string() and not is_text:
                evidence.observe(values, block.lines, pattern)
        typed = (e for e in self.evidence.values() if not e.kinds[Kind.TEXT] and not e.kinds[Kind.CODE])
        self.customs = frozenset().union(*(evidence.customs for evidence in typed))


def survey_file(storage: Storage, stored: Stored, layout: Layout, whole: bool) -> Survey:
    """Unless `whole`, a large file is judged by its start, so that it need be parsed only once."""
    survey, kept, size = Survey(stored, layout.format), [], 0
    # A workbook is in memory already, and opening it again would cost more than surveying all of it.
    room = inf if is_workbook(stored.path) and stored.size < _KEPT_WORKBOOK_BYTES else BLOCK_BYTES
    with opened(storage, stored) as file:
        for block in read_blocks(stored.path, file, layout):
            survey.observe(block, layout)
            size += block.size
            if size < room:
                kept.append(block)
            elif not whole:
                survey.estimated_rows = survey.rows * max(stored.size, size) // size
                return survey
    survey.whole, survey.estimated_rows = True, survey.rows
    survey.blocks = tuple(kept) if size < room else ()
    return survey


def pair_names(written: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """A file's name for each column, by the table's name for it. Exact matches choose first."""
    written = list(written)
    exact = set(written).intersection(known)
    free = {loose(name): name for name in reversed(known) if name not in exact}
    return {name if name in exact else free.pop(loose(name), name): name for name in written}


def _stated_customs(format: FileFormat) -> set[str]:
    stated = {format.decimal or {".": ",", ",": "."}.get(format.thousands or "", "")}
    pattern = dates.strptime_pattern(format.date_format)
    if "%d" in pattern and "%m" in pattern and not pattern.startswith("%Y"):
        stated.add(DAY_FIRST if pattern.index("%d") < pattern.index("%m") else MONTH_FIRST)
    return stated
