"""Suggesting objects by the start of their name or a word of their description."""

from dataclasses import field
from typing import Any

from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.selection.tree import In, Like, Predicate, any_of
from lakemark.sources.patterns import fits
from lakemark.sources.protocol import SourceObject
from lakemark.sources.sap.bw.mdx import released_queries
from lakemark.sources.sap.rfc.connection import Raised
from lakemark.sources.sap.system import System
from lakemark.sources.sap.tables.table import Table, Tables

#: A system has several hundred thousand tables.
MOST_OBJECTS = 500
_ENGLISH = "E"


@frozen
class _Directory:
    """A table of names, and the table of their descriptions."""

    table: str
    name: str
    texts: str
    text: str
    language: str
    #: The values that a field has to have, in whichever of the two tables holds it.
    wanted: dict[str, tuple[str, ...]] = field(default_factory=dict)


_ACTIVE: dict[str, tuple[str, ...]] = {"OBJVERS": ("A",)}
_WITH_ROWS = {"AS4LOCAL": ("A",), "TABCLASS": ("TRANSP", "VIEW", "POOL", "CLUSTER")}
_TABLES = (_Directory("DD02L", "TABNAME", "DD02T", "DDTEXT", "DDLANGUAGE", _WITH_ROWS),)
_DIRECTORIES = {
    "table": _TABLES,
    "data_model": _TABLES,
    "function": (_Directory("TFDIR", "FUNCNAME", "TFTIT", "STEXT", "SPRAS", {"FMODE": ("R",)}),),
    "infoprovider": (
        _Directory("RSOADSO", "ADSONM", "RSOADSOT", "DESCRIPTION", "LANGU", _ACTIVE | {"COLNAME": ("",)}),
        _Directory("RSDODSO", "ODSOBJECT", "RSDODSOT", "TXTLG", "LANGU", _ACTIVE),
        _Directory("RSDCUBE", "INFOCUBE", "RSDCUBET", "TXTLG", "LANGU", _ACTIVE),
        _Directory("RSDIOBJ", "IOBJNM", "RSDIOBJT", "TXTLG", "LANGU", _ACTIVE | {"IOBJTP": ("CHA",)}),
    ),
}


def discover(system: System, pattern: str, kind: str) -> list[SourceObject]:
    """Matches by name come first. Without a wildcard, matches by description follow."""
    named = pattern.upper() if "*" in pattern else f"{pattern.upper()}*"
    words = "" if "*" in pattern else pattern
    if kind == "bex":
        labels = {
            name: label
            for name, label in released_queries(system).items()
            if _fits(name, named) or (words and words.casefold() in label.casefold())
        }
    elif kind in _DIRECTORIES:
        tables, labels, refusal = Tables(system), {}, None
        try:
            for directory in _DIRECTORIES[kind]:
                labels |= _search(tables, directory, named, words)
        except Raised as error:
            refusal = error
        # A table can be looked at even where the directory is not to be had.
        if (
            not labels
            and words.split() == [words]
            and _DIRECTORIES[kind] is _TABLES
            and tables.get(words.upper())
        ):
            labels = {words.upper(): ""}
        elif refusal:
            raise refusal
    else:
        raise ConfigError(f"SAP has no objects of the kind `{kind}`.")
    names = sorted(labels, key=lambda name: (not _fits(name, named), name))
    return [SourceObject(name, kind, labels[name]) for name in names[:MOST_OBJECTS]]


def _fits(name: str, pattern: str) -> bool:
    return fits(pattern, name, name.rpartition("/")[2])


def _search(tables: Tables, directory: _Directory, named: str, words: str) -> dict[str, str]:
    if (listing := tables.get(directory.table)) is None:
        return {}

    def ask(table: Table, fields: str, where: Predicate) -> list[Any]:
        wanted = directory.wanted | {directory.language: (_ENGLISH,)}
        narrowed = (
            In((table.column(name),), tuple((value,) for value in values))
            for name, values in wanted.items()
            if name in table.fields
        )
        return table.look_up(fields, where, *narrowed, limit=MOST_OBJECTS)

    key = directory.name
    names = ask(listing, key, Like(listing.column(key), tuple(named.split("*"))))
    # Systems that cannot sort send any of the matches, so make sure of the name as it was typed.
    if len(names) == MOST_OBJECTS:
        names += ask(listing, key, In((listing.column(key),), ((named.rstrip("*"),),)))
    if (texts := tables.get(directory.texts)) is None:
        return {name: "" for (name,) in names}
    if words:
        # LIKE tells upper from lower case.
        spellings = dict.fromkeys((words, words.lower(), words.upper(), words.title(), words.capitalize()))
        described = any_of(*(Like(texts.column(directory.text), ("", each, "")) for each in spellings))
        names += [
            row
            for batch in listing.among([key], ask(texts, key, described))
            for row in ask(listing, key, batch)
        ]
    labels = {name: "" for (name,) in names}
    for batch in texts.among([key], names):
        labels |= dict(ask(texts, f"{key} {directory.text}", batch))
    return labels
