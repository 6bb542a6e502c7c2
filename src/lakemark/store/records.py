"""What every record must satisfy before it is staged."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.keys import describe_key
from lakemark.errors import DataError


def check_keys(rows: pa.Table, key: Sequence[str], place_of: Callable[[int], str]) -> None:
    for name in key:
        values = rows[name]
        if values.null_count or (pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py()):
            index = pc.index(pc.is_null(values, nan_is_null=True), True).as_py()
            shown = list(dict.fromkeys([*key, *rows.schema.names[:3]]))
            raise DataError(
                f"The key column `{name}` is NULL in {place_of(index)} ({describe_key(rows, shown, index)}).",
                "Correct it, choose another `key`, fill it in with `columns`, or leave such rows out with `filter`. "
                "If it is in a change log, also use `--full`.",
            )
