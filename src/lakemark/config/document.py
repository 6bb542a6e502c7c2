"""Reads YAML into plain values, with the line of each, and guesses no types."""

import os
import re
from collections.abc import Iterator
from typing import Any, NoReturn
from urllib.parse import quote

import yaml

from lakemark.config.mistakes import Place
from lakemark.config.values import Unquoted
from lakemark.errors import ConfigError
from lakemark.names import suggestion
from lakemark.redaction import register_secret

MAX_NESTING = 30
#: Counted with every alias written out.
MAX_VALUES = 500_000

# Braces would end a `{flow: mapping}`, so those of `${NAME}` pass through the parser as private characters.
_OPEN, _CLOSE = "\ue000", "\ue001"
_RESERVED = re.compile(rf"[{_OPEN}{_CLOSE}]|\\(u|U0000)[eE]00[01]")
_WRITTEN_VARIABLE = re.compile(r"\$\{(\w+(?::-[^{}\n]*)?)\}")
_VARIABLE = re.compile(
    rf"(?P<escape>\$?)\${_OPEN}(?P<body>(?P<name>\w+)(?::-(?P<default>[^{_OPEN}]*?))?){_CLOSE}"
)
_SECRET_NAME = re.compile(r"PASS(WORD|WD)?$|_PWD?$|SECRET|TOKEN|WEBHOOK|_KEY$", re.IGNORECASE)


class Document:
    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.lines: dict[Place, int] = {}
        self._anchors: dict[str, Any] = {}
        self._count = 0
        if reserved := _RESERVED.search(text):
            line = text.count("\n", 0, reserved.start()) + 1
            self._fail(line, "The private characters U+E000 and U+E001 are not allowed.", "Remove them.")
        text = _WRITTEN_VARIABLE.sub(rf"${_OPEN}\1{_CLOSE}", text.removeprefix("\ufeff"))
        self._events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        try:
            self.value = self._root()
        except yaml.MarkedYAMLError as error:
            self._fail_syntax(error, text.split("\n"))
        except (yaml.YAMLError, UnicodeError):
            raise ConfigError(f"{name} holds characters that are not text.", "Save it as UTF-8.") from None

    def _root(self) -> Any:
        documents: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._read(event, ())) is not None:
                if documents:
                    self._fail(_line(event), "A second YAML document begins here.", "Remove the `---`.")
                documents.append(value)
        return documents[0] if documents else None

    def _read(self, event: Any, place: Place) -> Any:
        self.lines.setdefault(place, _line(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._fail(
                    _line(event), "This alias has no anchor before it.", "Quote a value that begins with `*`."
                )
            return self._copy(event, self._anchors[event.anchor], len(place))
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self._fail(_line(event), "YAML tags are not supported.", "Quote a value that begins with `!`.")
        self._count_value(event, len(place))
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._read(item, (*place, index)) for index, item in enumerate(self._members())]
        else:
            value = self._mapping(place)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _copy(self, alias: Any, value: Any, depth: int) -> Any:
        """Writing an alias out holds it to the same limits as any other value."""
        self._count_value(alias, depth)
        if isinstance(value, dict):
            return {key: self._copy(alias, item, depth + 1) for key, item in value.items()}
        return [self._copy(alias, item, depth + 1) for item in value] if isinstance(value, list) else value

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, place: Place) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._members():
            if not isinstance(event, yaml.ScalarEvent):
                self._fail(
                    _line(event), "A key has to be a name.", "Quote a value that begins with a bracket."
                )
            key = self._with_environment(event)
            if key in mapping:
                first = self.lines[(*place, key)]
                self._fail(
                    _line(event), f"The key `{key}` is a duplicate of line {first}.", "Remove or rename one."
                )
            self.lines[(*place, key)] = _line(event)
            mapping[key] = self._read(next(self._events), (*place, key))
        merged = mapping.pop("<<", [])
        for inherited in merged if isinstance(merged, list) else [merged]:
            if not isinstance(inherited, dict):
                self._fail(
                    self.lines[(*place, "<<")], "`<<` merges mappings only.", "Name the anchor of one."
                )
            mapping = inherited | mapping
        return mapping

    def _scalar(self, event: Any) -> str | None:
        if event.style or event.tag:
            return self._with_environment(event)
        if event.value in ("", "~", "null", "Null", "NULL"):
            return None
        return Unquoted(self._with_environment(event))

    def _with_environment(self, event: Any) -> str:
        def substitute(found: re.Match[str]) -> str:
            name = found["name"]
            if found["escape"]:
                return f"${{{found['body']}}}"
            value = os.environ.get(name)
            if not value and found["default"] is not None:
                return found["default"]
            if value is None:
                nearest = suggestion(name, os.environ)
                advice = (
                    nearest
                    if nearest.startswith("Did")
                    else f"Set it, or write $${{{name}}} for that very text."
                )
                self._fail(_line(event), f"The environment variable {name} is not set.", advice)
            in_url = re.search(r"://[^/@]*:$", found.string[: found.start()][-500:])
            is_url_password = in_url and found.string.startswith("@", found.end())
            if is_url_password or _SECRET_NAME.search(name):
                register_secret(value)
            if is_url_password and not re.fullmatch(r"([\w.~-]|%[0-9A-Fa-f]{2})*", value):
                return quote(value, safe="")
            return value

        return _VARIABLE.sub(substitute, event.value)

    def _count_value(self, event: Any, depth: int) -> None:
        if depth > MAX_NESTING:
            self._fail(_line(event), f"Values nest deeper than {MAX_NESTING} levels.", "Check the brackets.")
        self._count += 1
        if self._count > MAX_VALUES:
            problem = f"With its aliases written out, the file has more than {MAX_VALUES:,} values."
            self._fail(_line(event), problem, "Use `defaults`, or split the project.")

    def _fail_syntax(self, error: yaml.MarkedYAMLError, lines: list[str]) -> NoReturn:
        """The line is not quoted, since it could hold a password."""
        mark = error.problem_mark
        if error.context_mark and re.search("simple key|quoted scalar|flow", error.context or ""):
            mark = error.context_mark
        number = min(mark.line if mark else 0, len(lines) - 1)
        advice = (
            "Check the indentation, and quote a value that holds `: ` or begins with one of * % @ [ { ` !."
        )
        if re.match(r" *\t", lines[number]):
            advice = "Indent with spaces, not tabs."
        elif "\xa0" in "".join(lines[max(number - 1, 0) : number + 1]):
            advice = "This line or the one before has a no-break space, as from a web page. Retype it."
        elif "nesting" in str(error.problem):
            advice = "Check the brackets."
        elif "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
            advice = "Put a value that holds a backslash in single quotes."
        self._fail(number + 1, f"This is not valid YAML: {error.problem}.", advice)

    def _fail(self, line: int, problem: str, advice: str) -> NoReturn:
        raise ConfigError(f"{self.name}, line {line}: {problem}", advice) from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
