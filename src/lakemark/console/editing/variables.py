"""`${NAME}` as it is written. The console never puts an environment variable's value in its place."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from lakemark.config.document import Document
from lakemark.redaction import redact

_VARIABLE = re.compile(r"\$\{((\w+)(?::-[^{}\n]*)?)\}")
_OPEN, _CLOSE = "\ue002", "\ue003"
#: The loader spells variables with private characters as well, and a YAML escape can produce those.
_MARKS = re.compile("\\$\\{|[\ue000-\ue003]")
#: A shorter value cannot be told from a message's own words and numbers.
_SHORTEST_CONCEALED = 4


def masked(text: str) -> str:
    """Text of the same length, whose variables neither end a `{flow: mapping}` nor get a value."""
    return _VARIABLE.sub(rf"${_OPEN}\1{_CLOSE}", text)


def has_variable(value: Any) -> bool:
    if isinstance(value, dict):
        return has_variable([*value, *value.values()])
    if isinstance(value, list | tuple):
        return any(map(has_variable, value))
    return isinstance(value, str) and bool(_MARKS.search(value))


def written_values(text: str, name: str = "The definition") -> Any:
    """The YAML's values, with aliases and `<<` written out, and variables left as they are."""
    # With no dollar sign the loader finds nothing to replace, however it is spelled.
    hidden = re.sub(r"\\(x24|u0024|U00000024)|\$", "\ue004", masked(text))
    marks = str.maketrans({_OPEN: "{", _CLOSE: "}", "\ue004": "$"})

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {key.translate(marks): restored(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(restored, value))
        return value and str(value).translate(marks)

    return restored(Document(hidden, name).value)


def concealer(path: Path | None) -> Callable[[str], str]:
    """Takes secrets out of a message, and gives the file's variables their names back."""
    try:
        return _concealer(path, path.stat().st_mtime_ns) if path else redact
    except OSError:
        return redact


_named: set[str] = set()


@lru_cache(1)
def _concealer(path: Path, _modified: int) -> Callable[[str], str]:
    # Names add up, since old logs and a configuration still in use outlast an edit.
    _named.update(found[2] for found in _VARIABLE.finditer(path.read_text("utf-8", "replace")))
    names = {value: name for name in _named if len(value := os.environ.get(name, "")) >= _SHORTEST_CONCEALED}
    if not names:
        return redact
    values = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    return lambda text: values.sub(lambda found: f"${{{names[found[0]]}}}", redact(text))
