"""Reading one file into batches of the sync's columns."""

import re
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.types import is_number
from lakemark.config.sync import SyncConfig
from lakemark.errors import DataError
from lakemark.frozen import frozen
from lakemark.lake.storage import Storage
from lakemark.selection.arrow import rows_where
from lakemark.selection.relations import Column
from lakemark.selection.tree import Read, columns_in
from lakemark.sources.files import dates
from lakemark.sources.files.columns import TEXT, ZONED, ZONELESS, choose_columns, merges, stated_types
from lakemark.sources.files.evidence import Kind
from lakemark.sources.files.folder import opened
from lakemark.sources.files.formats import read_blocks
from lakemark.sources.files.formats.blocks import Block, Layout, loose
from lakemark.sources.files.numbers import CERTAIN_POINT, first_rounded
from lakemark.sources.files.survey import MARKS, ORDERS, Survey, pair_names, survey_file
from lakemark.sources.files.values import Spelling, typed
from lakemark.sources.protocol import LINE, NO_VALUE_YET, Notice, Outgrown

#: Enough for parsing to go on while the caller writes one Parquet file.
_BATCHES_AHEAD = 8
_DELETES = {"D", "R", "d", "r"}
#: By the table's name for a column: the file's name for it, and how it is written.
Spellings = dict[str, tuple[str, Spelling]]


@frozen
class FileReader:
    storage: Storage
    survey: Survey
    layout: Layout
    sync: SyncConfig
    read: Read
    #: All the sync's columns, and those of them whose type comes from an earlier run.
    columns: tuple[Column, ...]
    remembered: tuple[Column, ...]
    #: Columns that earlier files had and this one lacks.
    gaps: tuple[str, ...]

    def __call__(self) -> Iterator[pa.RecordBatch | Notice]:
        return self._items() if self.survey.whole or self.read.limit else _ahead(self._items())

    def _items(self) -> Generator[pa.RecordBatch | Notice, None, None]:
        survey, stored, rows = self.survey, self.survey.stored, 0
        try:
            spellings = self._spellings(survey)
        except DataError:
            survey = self._whole_survey(survey)
            spellings = self._spellings(survey)
        yield from self._remarks(survey)
        with opened(self.storage, stored) as file:
            for block in survey.blocks or read_blocks(stored.path, file, self.layout):
                self._check_gaps(survey, block)
                batch = self._batch(block, spellings)
                rows += len(batch)
                if rows > survey.rows and self._surprises(block, batch, survey, spellings):
                    survey = self._whole_survey(survey)
                    spellings = self._spellings_after(survey, spellings)
                    batch = self._batch(block, spellings)
                self._check_rounding(block, spellings)
                yield from (Notice(f"The file {stored.path} {notice}") for notice in block.notices)
                if len(batch := rows_where(batch, self.read.where)):
                    yield batch.select(range(len(self.read.columns)))

    @cached_property
    def _needed(self) -> list[Column]:
        """The read's columns first, and then those that only its filter names."""
        own = {column.name: column for column in self.columns}
        asked = [column if column == LINE else own[column.name] for column in self.read.columns]
        return list(dict.fromkeys([*asked, *(own[column.name] for column in columns_in(self.read.where))]))

    def _spellings(self, survey: Survey) -> Spellings:
        names = pair_names(survey.evidence, [column.name for column in self.columns])
        return {
            column.name: (names[column.name], self._spelling(survey, names[column.name], column))
            for column in self._needed
            if column.name in names and column != LINE
        }

    def _spelling(self, survey: Survey, name: str, column: Column) -> Spelling:
        evidence = survey.evidence[name]
        if is_number(column.type):
            spelling = Spelling(mark=survey.custom(evidence, column.hint, MARKS))
            open_doubts = [] if spelling.mark else [".", ","]
        elif pa.types.is_temporal(column.type):
            pattern = dates.strptime_pattern(self.sync.format.date_format)
            # Under a pattern such as DDMMYY, five digits are a date that has lost its leading zero.
            may_be_serial = column.type != ZONED and not re.fullmatch("(%[dmyj])+", pattern)
            serial = may_be_serial and survey.has_serial_dates(evidence)
            spelling = Spelling("", survey.custom(evidence, column.hint, ORDERS), pattern, serial)
            open_doubts = ["century"] if spelling.order else ["century", "order"]
            self._check_zone(survey, name, column)
        else:
            return Spelling()
        for doubt in open_doubts:
            if doubt in evidence.doubts:
                raise survey.refuse_doubt(name, doubt)
        return spelling

    def _check_zone(self, survey: Survey, name: str, column: Column) -> None:
        evidence = survey.evidence[name]
        zoned = bool(evidence.kinds[Kind.ZONED_TIME] or ZONED in evidence.declared)
        zoneless = bool(evidence.kinds[Kind.TIME] or ZONELESS in evidence.declared)
        if (zoneless if column.type == ZONED else zoned) and loose(name) not in stated_types(self.sync):
            raise DataError(
                f"Column {name} of {survey.stored.path} mixes times with and without a zone, "
                "in itself or with earlier files.",
                f"Export them alike, or set `types: {{{name}: timestamp}}` to take them all as UTC.",
            )

    @property
    def _lack(self) -> str:
        path = self.survey.stored.path
        return f"The file {path} has no column {', '.join(self.gaps)}, which earlier files had"

    def _check_gaps(self, survey: Survey, block: Block) -> None:
        if not self.gaps or survey.sparse or not merges(self.sync):
            return
        # A record that deletes needs only its key.
        for name, modes in block.columns.items():
            if (
                loose(name) == loose(self.sync.record_mode or "")
                and set(modes.unique().to_pylist()) <= _DELETES
            ):
                return
        raise DataError(
            f"{self._lack}, so loading it would blank the stored values.",
            "Add the column to the file, or remove it from the table with "
            f"`drop_columns: [{', '.join(self.gaps)}]`.",
        )

    def _check_rounding(self, block: Block, spellings: Spellings) -> None:
        stated = stated_types(self.sync).keys() - map(loose, self.sync.key or ())
        for name, _ in spellings.values() if block.may_be_rounded else ():
            if loose(name) not in stated and (row := first_rounded(block.columns[name])) is not None:
                raise DataError(
                    f"Column {name} of {self.survey.stored.path} holds `{block.columns[name][row]}` on line "
                    f"{block.lines[row]}, which is how Excel rounds a long number when it saves a CSV file.",
                    "Export the column as text, or load the workbook itself. If it is no key and has lost no "
                    f"digits that matter, state its type: `types: {{{name}: double}}`.",
                )

    def _remarks(self, survey: Survey) -> Iterator[Notice]:
        if self.gaps and (survey.sparse or not merges(self.sync)):
            yield Notice(f"{self._lack}. Its rows hold NULL there.")
        for name, evidence in survey.evidence.items():
            if evidence.kinds[Kind.WITH_UNIT] * 2 > evidence.kinds.total() and not evidence.declared:
                yield Notice(
                    f"Column {name} holds numbers with a unit, which are text. "
                    f"Export the unit as a column of its own, or set `types: {{{name}: string}}`."
                )

    def _batch(self, block: Block, spellings: Spellings) -> pa.RecordBatch:
        def values_of(column: Column) -> pa.Array:
            if column == LINE:
                return block.lines
            name, spelling = spellings.get(column.name, ("", Spelling()))
            if name not in block.columns:
                return pa.nulls(len(block.lines), column.type)
            values = typed(block.columns[name], column.type, spelling)
            if values.type == TEXT and name in block.numeric:
                return pc.replace_substring(values, CERTAIN_POINT, ".")
            return values

        return pa.record_batch(list(map(values_of, self._needed)), [column.name for column in self._needed])

    def _surprises(self, block: Block, batch: pa.RecordBatch, survey: Survey, spellings: Spellings) -> bool:
        """Whether rows that the survey did not reach may need other columns than it chose."""
        filled = {name for name, values in block.columns.items() if values.null_count < len(values)}
        return bool(filled - survey.evidence.keys()) or any(
            values.type != column.type
            or (column.hint == NO_VALUE_YET and spellings[column.name][0] in filled)
            for column, values in zip(self._needed, batch.columns, strict=True)
            if column.name in spellings
        )

    def _whole_survey(self, survey: Survey) -> Survey:
        if survey.whole:
            return survey
        survey = survey_file(self.storage, survey.stored, self.layout, whole=True)
        anew = {column.name: column for column in choose_columns(self.remembered, [survey], self.sync)}
        # A type that this run guessed from too few rows gives way, as it would have in a small file.
        columns = tuple(
            replace(column, type=TEXT, hint="")
            if column.name in anew
            and anew[column.name].type == TEXT
            and anew[column.name].hint != NO_VALUE_YET
            else column
            for column in choose_columns(self.columns, [survey], self.sync)
        )
        before = {(column.name, column.type) for column in self.columns}
        if changed := [column for column in columns if (column.name, column.type) not in before]:
            raise Outgrown(
                f"Column {changed[0].name} of {survey.stored.path} holds other values than at its start.",
                f"Set `types: {{{changed[0].name}: ...}}` to a type that fits them all.",
                columns,
            )
        return survey

    def _spellings_after(self, survey: Survey, used: Spellings) -> Spellings:
        """The spellings of the whole file, provided that they leave the rows so far as they were read."""
        spellings = self._spellings(survey)
        for column, (name, spelling) in used.items():
            if spelling != spellings[column][1] and (spelling.mark or spelling.order):
                for doubt in survey.evidence[name].doubts:
                    raise survey.refuse_doubt(name, doubt)
        return spellings


def _ahead(items: Generator[pa.RecordBatch | Notice, None, None]) -> Iterator[pa.RecordBatch | Notice]:
    """The same items, made on a thread of their own."""
    worker = ThreadPoolExecutor(1, "lakemark-parse")
    try:
        coming = deque(worker.submit(next, items, None) for _ in range(_BATCHES_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(worker.submit(next, items, None))
            yield item
    finally:
        worker.shutdown(cancel_futures=True)
        items.close()
