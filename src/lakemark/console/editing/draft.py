"""Opens one sync's text, tries an edit against the whole file, and saves it."""

import hmac
import os
import re
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

from lakemark.config.loading import parse_config
from lakemark.console.editing import guards
from lakemark.console.editing.blocks import Piece, joined, keyed, split
from lakemark.console.editing.variables import written_values
from lakemark.errors import ConfigError, Refused
from lakemark.frozen import frozen
from lakemark.names import suggestion
from lakemark.project import Project
from lakemark.scheduling.outline import Outline

LONGEST_TEXT = 100_000
#: The defaults that the form shows in place of an empty field.
_SHOWN_DEFAULTS = ("source", "kind", "context", "mode", "schedule", "max_lag", "incremental", "drop_columns")


@frozen
class Draft:
    name: str
    text: str
    #: Stands for the sync as it was opened. A new sync has none.
    revision: str | None = None


@frozen
class Opened:
    text: str
    revision: str | None
    #: The keys that are left out of `text`, and kept on saving.
    hidden: list[str]
    defaults: dict[str, Any]


class _File:
    """The file, taken apart down to one sync."""

    def __init__(self, path: Path, name: str | None) -> None:
        try:
            self.content = path.read_bytes()
            self.text = self.content.decode("utf-8-sig").replace("\r\n", "\n")
        except (OSError, UnicodeError):
            raise ConfigError(f"{path.name} cannot be read as UTF-8 text.", "Mend the file.") from None
        self.values = written_values(self.text, path.name) or {}
        self._top = split(self.text)
        if "syncs" not in keyed(self._top):
            self._top += split("syncs:\n")
        self._section = keyed(self._top)["syncs"]
        self._syncs = split(self._section.opened()[1])
        self.sync = keyed(self._syncs).get(name or "")
        self.pieces = split(self.sync.opened()[1]) if self.sync else []
        self.shown = [piece for piece in self.pieces if not guards.is_secret(piece)]
        self.hidden = [key for key in keyed(self.pieces) if key not in keyed(self.shown)]

    def with_sync(self, name: str, pieces: list[Piece]) -> str:
        if self.sync and joined(pieces) == joined(self.shown):
            return self.text
        sync = self.sync or split(f"{name}:\n")[0]
        written = Piece(sync.with_body(joined(self._with_hidden(pieces))))
        syncs = [written if each is sync else each for each in self._syncs] + ([] if self.sync else [written])
        section = Piece(self._section.with_body(joined(syncs)))
        return joined([section if each is self._section else each for each in self._top])

    def encoded(self, text: str) -> bytes:
        """With the line ends and the byte order mark that the file had."""
        text = text.replace("\n", "\r\n") if b"\r\n" in self.content else text
        return text.encode("utf-8-sig" if self.content.startswith(b"\xef\xbb\xbf") else "utf-8")

    def _with_hidden(self, pieces: list[Piece]) -> list[Piece]:
        """Each goes back behind the key that it followed."""
        pieces, place = list(pieces), 0
        for old in self.pieces:
            if guards.is_secret(old):
                pieces.insert(place, old)
            keys = [each is old or (old.key is not None and each.key == old.key) for each in pieces]
            place = keys.index(True) + 1 if any(keys) else place
        return pieces


class SyncEditor:
    def __init__(self, path: Path | None) -> None:
        self._given_path = path
        self._saving = threading.Lock()
        # Keyed, so that a revision gives away nothing about a hidden value.
        self._secret = os.urandom(32)

    def open(self, name: str | None) -> Opened:
        file = _File(self._path, name)
        if name and not file.sync:
            raise ConfigError(
                f"There is no sync named `{name}`.", suggestion(name, file.values.get("syncs") or ())
            )
        defaults = file.values.get("defaults") or {}
        shown = {
            key: defaults[key]
            for key in _SHOWN_DEFAULTS
            if key in defaults and not guards.is_secret(Piece(str(defaults[key])))
        }
        return Opened(joined(file.shown), self._revision(file), file.hidden, shown)

    def tried(self, draft: Draft) -> Project:
        """The project as it would be with the draft saved."""
        return self._applied(_File(self._path, draft.name), draft)[1]

    def save(self, draft: Draft) -> None:
        with self._saving:
            file = _File(self._path, draft.name)
            text, _ = self._applied(file, draft)
            if text != file.text:
                _replace(self._path, file.content, file.encoded(text))

    @property
    def _path(self) -> Path:
        if self._given_path is None:
            raise Refused("This project was built in code, so there is no file to edit.")
        return self._given_path

    def _revision(self, file: _File) -> str | None:
        return hmac.new(self._secret, file.sync.text.encode(), "sha256").hexdigest() if file.sync else None

    def _applied(self, file: _File, draft: Draft) -> tuple[str, Project]:
        if draft.revision is None and file.sync:
            raise ConfigError(f"name: There is already a sync named `{draft.name}`.", "Choose another.")
        if draft.revision != self._revision(file):
            raise Refused(
                f"Someone else has changed `{draft.name}` since you opened it. Nothing was saved.",
                "Copy what you need from your text, and open the sync again.",
            )
        if not file.sync and not re.fullmatch(r"[^\W_][\w-]{0,99}", draft.name):
            raise ConfigError("name: Use letters, digits, `_` and `-`, beginning with a letter or digit.")
        if len(draft.text) > LONGEST_TEXT:
            raise ConfigError(f"The definition is longer than the limit of {LONGEST_TEXT:,} characters.")
        # YAML breaks lines at these too, and such a line would miss its indent.
        if re.search("[\r\x85\u2028\u2029]", body := draft.text.replace("\r\n", "\n")):
            raise ConfigError("The definition holds an unusual line break.", "Type the line again.")
        pieces = split(body)
        guards.check_pieces(keyed(pieces), keyed(file.shown), set(file.hidden))
        text, path = file.with_sync(draft.name, pieces), self._path
        try:
            guards.check_effect(file.values, written_values(text, path.name), draft.name)
            project = Project(parse_config(text, path.parent, path.name), path)
        except ConfigError as error:
            # The file's line numbers mean nothing beside the text of one sync.
            place = rf"(?m)^{re.escape(path.name)}, line \d+: (syncs\.{re.escape(draft.name)}(\.|: ))?"
            raise ConfigError(re.sub(place, "", error.problem), error.advice) from None
        if text != file.text:
            guards.check_reach(project.config, draft.name, path)
        Outline(project)
        return text, project


def _replace(path: Path, expected: bytes, content: bytes) -> None:
    """Readers see the old file or the new one, with the same permissions."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".lakemark-") as folder:
            new = Path(folder, path.name)
            with new.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            shutil.copymode(path, new)
            if not os.access(path, os.W_OK):
                raise Refused(f"{path.name} is read-only. Nothing was saved.")
            if path.read_bytes() != expected:
                raise Refused(f"{path.name} changed just now. Nothing was saved.", "Save again.")
            new.replace(path)
    except OSError as error:
        raise Refused(f"{path.name} cannot be written: {error.strerror}. Nothing was saved.") from None
