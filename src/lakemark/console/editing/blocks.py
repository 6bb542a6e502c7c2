"""A YAML mapping as pieces of its own text. Only a piece that changes is written anew, so comments stay."""

import re
from collections.abc import Mapping
from textwrap import indent
from typing import Any

import yaml

from lakemark.config.document import MAX_NESTING
from lakemark.console.editing.variables import masked
from lakemark.errors import ConfigError
from lakemark.frozen import frozen

_PLAIN_WORD = re.compile(r"\w[\w./*-]*")


@frozen
class Piece:
    """One `key: value` with its lines, or one line of comment or nothing, which has no key."""

    text: str
    key: str | None = None
    #: The parser's events, from the key to the end of the value. Their marks count from `offset`.
    events: tuple[Any, ...] = ()
    offset: int = 0

    @property
    def scalars(self) -> list[str]:
        return [event.value for event in self.events if isinstance(event, yaml.ScalarEvent)]

    @property
    def has_anchor_or_alias(self) -> bool:
        return any(getattr(event, "anchor", None) for event in self.events)

    @property
    def meaning(self) -> list[tuple[Any, ...]]:
        """Equal for two pieces that differ only in layout and comments."""
        return [
            (type(each), getattr(each, "value", None), getattr(each, "anchor", None)) for each in self.events
        ]

    @property
    def holds_mapping(self) -> bool:
        return isinstance(self.events[1], yaml.MappingStartEvent)

    def opened(self) -> tuple[str, str, str]:
        """The key's line, the mapping under it in block style with no indent, and that indent."""
        key, value = self.events[:2]
        if self.holds_mapping and not value.flow_style:
            first = self.text.rfind("\n", 0, self._start(self.events[2])) + 1
            # Comments above the first key belong to the mapping, unless an anchor follows them.
            head = self.text.index("\n", self._start(value) if value.anchor else self._end(key)) + 1
            margin = re.split(r"[^ ]", self.text[first:], maxsplit=1)[0]
            return self.text[:head], re.sub(rf"(?m)^ {{1,{len(margin)}}}", "", self.text[head:]), margin
        if isinstance(value, yaml.AliasEvent):
            lines, anchor = [f"<<: *{value.anchor}"], ""
        else:
            entries = _entries(self.events[2:-1]) if self.holds_mapping else []
            lines = [f"{self._source(entry[:1])}: {self._source(entry[1:])}" for entry in entries]
            anchor = f" &{value.anchor}" if value.anchor else ""
        body = "".join(line.replace("\n", "\n  ") + "\n" for line in lines)
        comments = [comment for comment in self._comments() if comment not in body]
        line = f"{self._source([key])}:{anchor}{self._remark()}\n"
        return line, "".join(f"{comment}\n" for comment in comments) + body, "  "

    def with_body(self, body: str) -> str:
        head, _, margin = self.opened()
        return head + indent(body, margin)

    def with_value(self, value: Any) -> str:
        """Comments from inside the old value move above the new one. None removes the key."""
        if isinstance(value, dict) and self.holds_mapping and not self.events[1].flow_style:
            body = self.opened()[1]
            return self.with_body(patched(body, dict.fromkeys(keyed(split(body))) | value))
        above = "".join(f"{comment}\n" for comment in self._comments())
        if value is None:
            return above + (f"{self._remark().strip()}\n" if self._remark() else "")
        return f"{above}{self._source(self.events[:1])}: {_written(value)}{self._remark()}\n"

    def _start(self, event: Any) -> int:
        return int(event.start_mark.index) - self.offset

    def _end(self, event: Any) -> int:
        return int(event.end_mark.index) - self.offset

    def _source(self, events: Any) -> str:
        return self.text[self._start(events[0]) : self._end(events[-1])]

    def _remark(self) -> str:
        """The comment at the end of the last line."""
        rest = self.text[_last_index(self.events) - self.offset :].rstrip()
        return rest if "#" in rest else ""

    def _comments(self) -> list[str]:
        position, gaps = 0, []
        for event in self.events:
            if isinstance(event, yaml.ScalarEvent):
                gaps.append(self.text[position : self._start(event)])
                if event.style in ("|", ">"):
                    gaps.append(self._source([event]).partition("\n")[0])
                position = self._end(event)
        gaps.append(self.text[position : _last_index(self.events) - self.offset])
        return [comment for gap in gaps for comment in re.findall("#.*", gap)]


def split(text: str) -> list[Piece]:
    """Joined, the pieces give `text` again, ended by a line break."""
    text += "" if text.endswith("\n") or not text else "\n"
    pieces, position = [], 0
    for events in _entries(_members(text)):
        start = text.rfind("\n", 0, events[0].start_mark.index) + 1
        end = text.index("\n", _last_index(events) - 1) + 1
        pieces += [Piece(line) for line in re.findall(".*\n", text[position:start])]
        pieces.append(Piece(text[start:end], events[0].value, events, start))
        position = end
    return pieces + [Piece(line) for line in re.findall(".*\n", text[position:])]


def keyed(pieces: list[Piece]) -> dict[str, Piece]:
    return {piece.key: piece for piece in pieces if piece.key is not None}


def joined(pieces: list[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def patched(text: str, changes: Mapping[str, Any]) -> str:
    if not changes:
        return text
    pieces = split(text)
    old = keyed(pieces)
    added = {key: value for key, value in changes.items() if key not in old and value is not None}
    texts = [each.with_value(changes[str(each.key)]) if each.key in changes else each.text for each in pieces]
    return "".join([*texts, *(f"{_written(key)}: {_written(value)}\n" for key, value in added.items())])


def _written(value: Any, in_flow: bool = False) -> str:
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{_written(key, True)}: {_written(item, True)}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(_written(item, True) for item in value) + "]"
    text = str(value)
    if _PLAIN_WORD.fullmatch(text) and text.lower() != "null":
        return text
    if "\n" in text and not in_flow and re.fullmatch(r"\S[ -~\n]*", text):
        return "|-\n" + indent(text.rstrip(), "  ")
    style = None if text.isprintable() else '"'
    dumped: str = yaml.safe_dump(
        [text], default_flow_style=in_flow, default_style=style, allow_unicode=True, width=10**9
    )
    return dumped.strip()[1:-1] if in_flow else dumped.strip()[2:]


def _members(text: str) -> list[Any]:
    """The events inside the outermost mapping."""
    events: list[Any] = []
    depth = 0
    try:
        for event in yaml.parse(masked(text), getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise ConfigError(f"Values nest deeper than {MAX_NESTING} levels.", "Check the brackets.")
            if isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
                events.append(event)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(
            f"Line {line} is not valid YAML: {error.problem}.", "Check indents and quotes."
        ) from None
    except (yaml.YAMLError, UnicodeError):
        raise ConfigError("The YAML holds characters that are not text.") from None
    if events and (not isinstance(events[0], yaml.MappingStartEvent) or events[0].flow_style):
        raise ConfigError("The editor takes YAML with one `key: value` to a line.")
    return events[1:-1]


def _entries(events: Any) -> list[tuple[Any, ...]]:
    entries: list[tuple[Any, ...]] = []
    depth = start = 0
    for index, event in enumerate(events):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth < 0 or (index == start and not isinstance(event, yaml.ScalarEvent)):
            raise ConfigError("The editor takes one YAML mapping, whose keys are names.")
        if depth == 0 and index > start:
            entries.append(tuple(events[start : index + 1]))
            start = index + 1
    return entries


def _last_index(events: tuple[Any, ...]) -> int:
    """Where the last thing written ends. A block's own end is marked only where the next thing begins."""
    return max(
        int(event.end_mark.index)
        for event in events
        if not isinstance(event, yaml.CollectionEndEvent) or _is_written(event)
    )


def _is_written(event: Any) -> bool:
    return bool(event.start_mark.index < event.end_mark.index)
