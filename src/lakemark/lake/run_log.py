"""The record of every run, failed ones too. It lies outside the commit, and nothing depends on it for data."""

import os
from contextlib import suppress
from datetime import datetime

from msgspec import DecodeError
from msgspec.json import decode, encode

from lakemark.frozen import frozen
from lakemark.lake.ledger import LEDGER_FOLDER
from lakemark.lake.storage import Storage
from lakemark.results import RunRecord

_LOOSE_RUNS = 16
_BUNDLE_BYTES = 500_000


@frozen
class Latest:
    run: RunRecord
    last_success: datetime | None
    count: int


@frozen
class RunLog:
    storage: Storage
    sync: str

    @property
    def _folder(self) -> str:
        return f"{LEDGER_FOLDER}/runs/{self.sync}"

    def latest(self) -> Latest | None:
        try:
            return decode(self._read(f"{self._folder}/latest.json"), type=Latest)
        except DecodeError:
            return None

    def add(self, run: RunRecord) -> None:
        name = f"{run.started:%Y%m%dT%H%M%S%f}-{os.urandom(3).hex()}.jsonl"
        self.storage.write(f"{self._folder}/{name}", encode(run) + b"\n", durable=False)
        if run.result.status == "held":
            return
        before = self.latest()
        earlier_success = before.last_success if before else None
        success = run.started if run.result.status == "ok" else earlier_success
        latest = Latest(run, success, before.count + 1 if before else 1)
        self.storage.write(f"{self._folder}/latest.json", encode(latest), durable=False)
        if latest.count % _LOOSE_RUNS == 0:
            self.bundle()

    def bundle(self) -> None:
        """Join the small files, so that their number does not grow with the table's age."""
        small = sorted(file.path for file in self.storage.list(self._folder) if file.size < _BUNDLE_BYTES)
        if len(paths := [path for path in small if path.endswith(".jsonl")]) > 1:
            self.storage.write(paths[-1], b"".join(self._read(path).rstrip(b"\n") + b"\n" for path in paths))
            self.storage.delete(paths[:-1])

    def newest_first(self, limit: int | None = None) -> list[RunRecord]:
        paths = sorted(file.path for file in self.storage.list(self._folder) if file.path.endswith(".jsonl"))
        # A bundling that was cut short leaves lines twice, and a power cut can leave one unfinished.
        runs: dict[bytes, RunRecord] = {}
        for line in (line for path in reversed(paths) for line in reversed(self._read(path).splitlines())):
            with suppress(DecodeError):
                runs[line] = decode(line, type=RunRecord)
            if len(runs) == limit:
                break
        return list(runs.values())[:limit]

    def _read(self, path: str) -> bytes:
        try:
            return bytes(self.storage.read(path).to_pybytes())
        except FileNotFoundError:
            return b""
