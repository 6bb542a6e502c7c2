"""DuckDB, set up to work on Arrow data alone."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lakemark.errors import ConfigError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_QUOTED_OR_COMMENT = re.compile(r"""(?P<name>"[^"]*")|'[^']*'|--[^\n]*|/\*.*?(?:\*/|$)""", re.DOTALL)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def mentioned(names: Iterable[str], sql: str) -> list[str]:
    """The names that appear in `sql` as whole words, outside text literals and comments."""
    code = _QUOTED_OR_COMMENT.sub(lambda found: found["name"] or " ", sql).replace('""', '"').casefold()
    found = (name for name in names if name.casefold() in code)
    return [name for name in found if re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", code)]


@contextmanager
def database(
    tables: Mapping[str, Any], *, memory: str | None = "256MB", readable: str | None = None
) -> Iterator["DuckDBPyConnection"]:
    """A connection that reaches no network and no folder but `readable`, and spills beyond `memory`."""
    import duckdb

    with TemporaryDirectory(prefix="lakemark-") as spill:
        settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": spill}
        with duckdb.connect(config=settings | ({"memory_limit": memory} if memory else {})) as connection:
            if readable:
                connection.execute("SET allowed_directories = [?]", [readable])
            connection.execute(
                "SET TimeZone = 'UTC'; SET python_enable_replacements = false; "
                "SET enable_progress_bar = false; SET enable_external_access = false"
            )
            for name, table in tables.items():
                connection.register(name, table)
            yield connection


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turn DuckDB's complaint about a user's SQL into ours."""
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        why = re.sub(r"^[\w ]+ Error: ", "", str(error).split("LINE ")[0]).strip().rstrip(".")
        if "More than one row returned by a subquery" in why:
            why = "a look-up finds several rows for one record"
        raise ConfigError(
            f"{what} failed: {why}{'' if why.endswith('?') else '.'}", "Correct the SQL."
        ) from None


def evaluate(
    rows: pa.Table, expressions: Mapping[str, str], what: str, lookups: Mapping[str, Any] | None = None
) -> pa.Table:
    """One column for each expression, in the order of `rows`."""
    # The line break ends a comment that would otherwise swallow the bracket.
    selected = ", ".join(f"({sql}\n) AS {quote(name)}" for name, sql in expressions.items())
    numbered = rows.append_column("__position", pa.arange(0, len(rows)))
    with blaming(what), database({**(lookups or {}), "__rows": numbered}) as connection:
        return connection.sql(f"SELECT {selected} FROM __rows AS source ORDER BY __position").to_arrow_table()


def holds(rows: pa.Table, condition: str, what: str) -> pa.ChunkedArray:
    return evaluate(rows, {"holds": f"coalesce(({condition}\n)::BOOLEAN, false)"}, what)["holds"]
