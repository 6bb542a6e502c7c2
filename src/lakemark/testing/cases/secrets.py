"""A password appears nowhere, whatever goes wrong."""

import logging
import traceback
from base64 import b64encode
from collections.abc import Callable
from logging.handlers import BufferingHandler
from secrets import token_hex

from lakemark.errors import LakemarkError
from lakemark.testing.backend import SourceEntry
from lakemark.testing.case import cases
from lakemark.testing.trial import Ago, Subject, Trial


def _wrong_password(table: Subject, password: str) -> None:
    table.trial.source = table.trial.backend.with_password(f"{password}x")


def _with_address(change: Callable[[str], str]) -> Callable[[Subject, str], None]:
    def spoil(table: Subject, password: str) -> None:
        entry: SourceEntry = table.trial.source
        table.trial.need(isinstance(entry, str) or "url" in entry, "address")
        table.trial.source = (
            change(entry) if isinstance(entry, str) else {**entry, "url": change(entry["url"])}
        )

    return spoil


def _bad_query(table: Subject, password: str) -> None:
    table.trial.need(table.trial.backend.speaks_sql, "queries")
    table.settings |= {"object": None, "query": "SELECT FROM WHERE", "key": ["id"]}


@cases(
    {
        "failed logon": _wrong_password,
        "port that is no number": _with_address(lambda url: url.replace("127.0.0.1:", "127.0.0.1:port")),
        "address that lacks a slash": _with_address(lambda url: url.replace("://", ":/", 1)),
        "unknown scheme": _with_address(lambda url: f"no{url}"),
        "missing table": lambda table, password: table.settings.update(object="absent"),
        "bad query": _bad_query,
    }
)
def password_stays_secret(trial: Trial, spoil: Callable[[Subject, str], None]) -> None:
    # Each part is looked for, since a parser that cuts at the wrong sign shows only some of them.
    parts = [f"w{token_hex(4)}" for _ in range(4)]
    password = "{}@{}/{}%{}".format(*parts)
    table = trial.table(log="trace")
    table.put((1, 1, Ago(5)))
    trial.backend.set_password(password)
    trial.source = good = trial.backend.with_password(password)
    settings, handler, root = dict(table.settings), BufferingHandler(10**6), logging.getLogger()
    level = root.level
    root.addHandler(handler)
    root.setLevel(1)
    try:
        said = [repr(table.sync()), repr(table.project.config), repr(table.project.plan())]
        spoil(table, password)
        try:
            said.append(repr(table.refused()))
            table.project.plan()
        except LakemarkError:
            said.append(traceback.format_exc())
    finally:
        root.removeHandler(handler)
        root.setLevel(level)
    said += map(logging.Formatter().format, handler.buffer)
    said += [file.read_bytes().decode("latin-1") for file in trial.lake.rglob("*") if file.is_file()]
    for secret in (*parts, b64encode(password.encode()).decode()):
        assert not [text for text in said if secret in text]
    trial.source, table.settings = good, settings
    table.sync()
