"""A few of a sync's rows as its table would hold them. Nothing is written, and no delta is used up."""

import pyarrow as pa

from lakemark.columns import own
from lakemark.config.sync import SyncConfig
from lakemark.errors import Refused
from lakemark.lake.entry import Entry
from lakemark.runs.environment import Environment
from lakemark.runs.survey import surveyed
from lakemark.selection.tree import Read


def preview(environment: Environment, name: str, sync: SyncConfig, count: int) -> pa.Table:
    with surveyed(environment, name, sync, Entry(), {}) as survey:
        shape, session = survey.design.shape, survey.session
        read = Read(survey.description.relation, shape.columns, survey.filter(sync.filter), limit=count)
        if session.delta_only:
            delta = session.delta(read, {})
            if not delta.repeatable:
                raise Refused(
                    f"{read.relation} is a queue, and a preview would start it anew.", "Run the sync instead."
                )
            feeds = [(part.reader, part.label) for part in delta.parts]
        else:
            feeds = [(session.reader(read), "")]
        found = [shape.schema.empty_table()]
        for reader, label in feeds:
            for item in reader():
                if isinstance(item, pa.RecordBatch):
                    rows, _ = shape.parse(item[:count])
                    records, files = own.record_numbers(0, 0, len(rows)), pa.repeat(label, len(rows))
                    found.append(shape.finish(shape.protect(rows), records, files).select(shape.schema.names))
                if sum(map(len, found)) >= count:
                    return pa.concat_tables(found)[:count]
        return pa.concat_tables(found)
