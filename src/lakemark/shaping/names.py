"""The names that columns have in the lake."""

import re
from collections.abc import Iterable, Mapping

from lakemark.columns.own import OWN_COLUMNS

_REJECTED = re.compile(r"[ ,;{}()=\n\r\t]")
_RESERVED = (*OWN_COLUMNS, "_change_type", "_commit_version", "_commit_timestamp")


def stored_names(
    names: Iterable[str], known: Mapping[str, str], in_table: Iterable[str] = ()
) -> dict[str, str]:
    """Keep each name unless Delta readers reject it or it clashes. A name once given is `known`, and stays."""
    names = list(names)
    stored = {name: known[name] for name in names if name in known}
    taken = {name.casefold() for name in (*_RESERVED, *stored.values())}
    # Another sync of the table may spell a column in another case.
    spelled = {name.casefold(): name for name in in_table}
    # Names that need no change go first, so that they are not the ones to be numbered.
    for name in sorted(
        (name for name in names if name not in stored), key=lambda name: bool(_REJECTED.search(name))
    ):
        candidate = plain = _REJECTED.sub("_", name) or "column"
        number = 1
        while candidate.casefold() in taken:
            number += 1
            candidate = f"{plain}_{number}"
        taken.add(candidate.casefold())
        stored[name] = spelled.get(candidate.casefold(), candidate)
    return {name: stored[name] for name in names}
