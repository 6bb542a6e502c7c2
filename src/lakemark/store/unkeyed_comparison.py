"""Compares staged files with a table that has no key ranges, out of core in DuckDB."""

from collections import Counter
from collections.abc import Sequence

from lakemark.columns.own import SYNC
from lakemark.columns.sql import quote
from lakemark.lake.entry import DataFile
from lakemark.lake.scans import scanning
from lakemark.results import Difference
from lakemark.store.comparison import EXAMPLES, Answer
from lakemark.store.draft import Draft
from lakemark.store.unkeyed import Portion


def compare_unkeyed(
    draft: Draft,
    source: Sequence[DataFile],
    portion: Portion,
    columns: Sequence[str],
    key: Sequence[str],
    *,
    keeps_history: bool,
) -> Answer:
    """Rows count as often as they occur. A `key` pairs a missing row with an extra one, as a changed row.

    A table that `keeps_history` may hold rows that the source no longer has, but none more often than it.
    """
    storage, schema = draft.storage, draft.entry.layout.schema
    listed = ", ".join(map(quote, columns))
    own_rows, owner = (f"WHERE {SYNC} = ?", [portion.sync]) if portion.sync else ("", [])
    paired = " AND ".join(f"ours.{name} = theirs.{name}" for name in map(quote, key)) or "false"
    unequal = {name: f"ours.{quote(name)} IS DISTINCT FROM theirs.{quote(name)}" for name in columns}
    with scanning(storage) as scans:
        scans.add("source", source, schema)
        scans.add("stored", draft.entry.files, schema)
        connection = scans.connection
        connection.execute(
            f"""CREATE TEMP TABLE unequal AS SELECT {listed}, sum(__side)::BIGINT AS __surplus
            FROM (SELECT {listed}, 1 AS __side FROM stored {own_rows} UNION ALL SELECT {listed}, -1 FROM source)
            GROUP BY ALL HAVING __surplus < 0 OR (__surplus > 0 AND ({not keeps_history} OR min(__side) < 0))""",
            owner,
        )
        pairs = connection.sql(
            f"""SELECT CASE WHEN theirs.__surplus IS NULL THEN 'extra' WHEN ours.__surplus IS NULL THEN 'missing'
                ELSE 'changed' END AS kind, abs(coalesce(ours.__surplus, theirs.__surplus)) AS times,
                [{", ".join(unequal.values())}] AS differs,
                {", ".join(f"coalesce(ours.{name}, theirs.{name})" for name in map(quote, key or columns))}
            FROM (FROM unequal WHERE __surplus > 0) ours
            FULL JOIN (FROM unequal WHERE __surplus < 0) theirs ON {paired}"""
        )
        counts = dict(pairs.aggregate("kind, sum(times)").fetchall())
        [(stored,)] = connection.execute(f"SELECT count(*) FROM stored {own_rows}", owner).fetchall()
        answer = Answer(stored, counts.get("missing", 0), counts.get("extra", 0), counts.get("changed", 0))
        sums = ", ".join(f"count_if(differs[{index + 1}])" for index in range(len(columns)))
        totals = pairs.filter("kind = 'changed'").aggregate(sums).fetchall()[0]
        answer.columns = +Counter({name: total or 0 for name, total in zip(columns, totals, strict=True)})
        shown = pairs.limit(EXAMPLES).to_arrow_table()
    for kind, _, differs, *values in zip(*(column.to_pylist() for column in shown.columns), strict=True):
        names = [name for name, flag in zip(columns, differs, strict=True) if flag and kind == "changed"]
        answer.examples.append(Difference(dict(zip(key or columns, values, strict=True)), kind, names))
    return answer
