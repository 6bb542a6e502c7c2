"""Small text files with one header, read as one text: on its own, each costs far more than its bytes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.errors import DataError
from lakemark.lake.storage import Storage, Stored
from lakemark.sources.files.folder import check_unchanged, opened
from lakemark.sources.files.formats import endings, is_text, text_blocks, text_chunks
from lakemark.sources.files.formats.blocks import Block, Layout, loose
from lakemark.sources.files.formats.lines import count_lines
from lakemark.sources.files.formats.totals import may_hold_totals
from lakemark.sources.files.reading import FileReader
from lakemark.sources.files.survey import MARKS, ORDERS, Bundle, Survey, survey_file
from lakemark.sources.protocol import LINE, Notice, Reader

_SMALL_BYTES = 2**19
_BUNDLE_BYTES = 2**21
#: One odd file has all of its bundle read singly.
_BUNDLE_FILES = 500


def bundled(
    storage: Storage, files: Iterable[Stored], layout: Layout, survey_of: Callable[[Stored], Survey]
) -> Iterator[Survey]:
    """A survey of each bundle, and of each file that is in none, in the files' order."""
    waiting = deque(files)
    while waiting:
        first = survey_of(waiting.popleft())
        members = [first.stored]
        text = _small_text(storage, first.stored, layout) if waiting and first.rows else b""
        head = b"".join(text.splitlines(keepends=True)[: first.first_line - 1])
        bodies, size = [text[len(head) :]], len(text)
        while text and waiting and size < _BUNDLE_BYTES and len(members) < _BUNDLE_FILES:
            is_alike = endings(waiting[0].path) == endings(first.stored.path)
            text = _small_text(storage, waiting[0], layout) if is_alike else b""
            if not (text and text.startswith(head)):
                break
            members.append(waiting.popleft())
            bodies.append(text[len(head) :])
            size += len(text)
        starts = tuple(accumulate(map(count_lines, bodies), initial=first.first_line))
        if members[1:] and (survey := _as_one(first, Bundle(tuple(members), head, starts), bodies, layout)):
            # A bundle's first file would otherwise be held twice.
            first.blocks = ()
            yield survey
        else:
            yield first
            yield from map(survey_of, members[1:])


def _small_text(storage: Storage, stored: Stored, layout: Layout) -> bytes:
    """Whole lines, or nothing where the file is no small text."""
    if stored.size > _SMALL_BYTES or not is_text(stored.path):
        return b""
    text = b""
    with opened(storage, stored) as file:
        for chunk in text_chunks(stored.path, file, layout):
            if len(text := text + chunk) > _SMALL_BYTES:
                return b""
    return text + b"\n" if text and not text.endswith(b"\n") else text


def _blocks(bundle: Bundle, bodies: Sequence[bytes], layout: Layout) -> tuple[Block, ...]:
    # A short row may be the end of a file that was cut off.
    layout = replace(layout, format=layout.format.model_copy(update={"short_rows": False}))
    return tuple(text_blocks(bundle.files[0].path, iter([b"".join([bundle.head, *bodies])]), layout))


def _as_one(first: Survey, bundle: Bundle, bodies: Sequence[bytes], layout: Layout) -> Survey | None:
    """None unless the joined text reads as its files would one by one."""
    try:
        blocks = _blocks(bundle, bodies, layout)
    except DataError:
        return None
    survey = Survey(first.stored, layout.format, whole=True, blocks=blocks, bundle=bundle)
    for block in blocks:
        survey.observe(block, layout)
    # A file that ends inside a quoted value would swallow the start of the next.
    starts = {start for start, end in pairwise(bundle.starts) if end > start}
    is_divided = np.isin(list(starts), np.concatenate([block.lines for block in blocks])).all()
    customs = frozenset().union(*(evidence.customs for evidence in survey.evidence.values()))
    is_laid_out_alike = first.sparse or (
        list(survey.evidence) == list(first.evidence)
        and not any(block.notices or may_hold_totals(block) for block in blocks)
    )
    customs_agree = not (customs >= MARKS or customs >= ORDERS)
    customs_agree &= not any(evidence.serials and evidence.moments for evidence in survey.evidence.values())
    return survey if is_divided and is_laid_out_alike and customs_agree else None


def readers_by_file(reader: FileReader) -> Iterator[tuple[Stored, Reader, int]]:
    """Each file of the reader's survey, with a reader of its own and about how many records it has."""
    if not (bundle := reader.survey.bundle):
        yield reader.survey.stored, reader, reader.survey.estimated_rows
        return
    shared = _BundleReader(reader, bundle)
    for index, stored in enumerate(bundle.files):
        yield stored, partial(shared, index), bundle.starts[index + 1] - bundle.starts[index]


@dataclass
class _BundleReader:
    """Reads the whole bundle when one of its files is asked for, and holds the others' rows until they are."""

    reader: FileReader
    bundle: Bundle
    _waiting: dict[int, Iterable[pa.RecordBatch | Notice]] = field(default_factory=dict)

    def __call__(self, index: int) -> Iterator[pa.RecordBatch | Notice]:
        if index not in self._waiting:
            self._waiting.update(enumerate(self._by_file()))
        yield from self._waiting.pop(index)
        check_unchanged(self.reader.storage, self.bundle.files[index])

    def _by_file(self) -> Sequence[Iterable[pa.RecordBatch | Notice]]:
        if not self._has_some_serial_dates():
            with suppress(DataError):
                return self._together()
        # Singly, each file settles its own doubts, and a message names the right file and line.
        return [self._singly(stored) for stored in self.bundle.files]

    def _has_some_serial_dates(self) -> bool:
        """They may be all that one of the files has in their column."""
        dated = {loose(column.name) for column in self.reader.columns if pa.types.is_temporal(column.type)}
        return any(
            evidence.serials and not evidence.has_only_serials and loose(name) in dated
            for name, evidence in self.reader.survey.evidence.items()
        )

    def _singly(self, stored: Stored) -> Iterator[pa.RecordBatch | Notice]:
        reader = self.reader
        yield from replace(reader, survey=survey_file(reader.storage, stored, reader.layout, whole=True))()

    def _together(self) -> list[list[pa.RecordBatch | Notice]]:
        reader, bundle = self.reader, self.bundle
        texts = (_small_text(reader.storage, stored, reader.layout) for stored in bundle.files)
        blocks = reader.survey.blocks or _blocks(
            bundle, [t[len(bundle.head) :] for t in texts], reader.layout
        )
        columns = (*(column for column in reader.read.columns if column != LINE), LINE)
        read = replace(reader.read, columns=columns)
        items: list[list[pa.RecordBatch | Notice]] = [[] for _ in bundle.files]
        for item in replace(reader, survey=replace(reader.survey, blocks=blocks), read=read)():
            if isinstance(item, Notice):
                items[0].append(item)
                continue
            cuts = np.searchsorted(item[LINE.name], bundle.starts)
            lines_before = np.repeat(np.array(bundle.starts[:-1]) - bundle.starts[0], np.diff(cuts))
            batch = item.set_column(len(columns) - 1, LINE.name, pc.subtract(item[LINE.name], lines_before))
            batch = batch.select(range(len(reader.read.columns)))
            for own, (start, end) in zip(items, pairwise(cuts.tolist()), strict=True):
                own += [batch.slice(start, end - start)] if end > start else []
        return items
