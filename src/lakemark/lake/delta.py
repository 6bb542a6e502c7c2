"""One Delta table. Lakemark writes the files; `deltalake` commits them."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from math import ceil
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import (
    CommitProperties,
    DeltaTable,
    PostCommitHookProperties,
    Schema,
    TableFeatures,
    Transaction,
)
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from lakemark.errors import LakeError, TableHeld
from lakemark.lake.entry import DataFile
from lakemark.lake.storage import Storage

_APP_ID = "lakemark"
_HARMLESS_OPERATIONS = ("OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "ADD FEATURE")
#: Without a lock, what is younger than this may matter to another writer.
GRACE = timedelta(hours=1)
#: Upkeep cleans the log. A commit would list all of it to do so.
_AFTER_COMMIT = PostCommitHookProperties(cleanup_expired_logs=False)


class DeltaFolder:
    """A table as it stood when this object was made. A commit fails if anyone has committed since."""

    def __init__(self, storage: Storage, folder: str) -> None:
        self.storage, self.folder = storage, folder
        self._table = self._open()

    def _open(self) -> DeltaTable | None:
        # Opening a missing local table would create its folder.
        if self.storage.is_local and not self.storage.stat(f"{self.folder}/_delta_log"):
            return None
        with self._reporting("opened"):
            try:
                return DeltaTable(self.storage.uri(self.folder), storage_options=self.storage.delta_options())
            except TableNotFoundError:
                return None

    @property
    def exists(self) -> bool:
        return self._table is not None

    @property
    def id(self) -> str | None:
        return str(self._table.metadata().id) if self._table else None

    @cached_property
    def entry_number(self) -> int:
        """The ledger entry that the latest of Lakemark's commits names, or 0."""
        return (self.named_last or self._table.transaction_version(_APP_ID) or 0) if self._table else 0

    @cached_property
    def named_last(self) -> int:
        """The entry that the very last commit names, or 0. Finding that takes one read, not the whole log."""
        if self._table:
            with suppress(FileNotFoundError, ValueError):
                commit = self.storage.read(f"{self.folder}/_delta_log/{self._table.version():020d}.json")
                first_action = json.loads(commit.to_pybytes().partition(b"\n")[0])
                return int(first_action.get("commitInfo", {}).get(_APP_ID, 0))
        return 0

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self._table.schema().to_arrow() if self._table else [])

    @cached_property
    def live_paths(self) -> frozenset[str]:
        """Kept, like `entry_number`, since `deltalake` reads the log again for each question."""
        if not self._table:
            return frozenset()
        root = self._table.table_uri.removeprefix("file://").rstrip("/")
        with self._reporting("read"):
            uris = [uri.removeprefix("file://") for uri in self._table.file_uris()]
        return frozenset(f"{self.folder}{uri.removeprefix(root).removeprefix(unquote(root))}" for uri in uris)

    def has_schema(self, schema: pa.Schema) -> bool:
        return self._table is not None and self._table.schema() == Schema.from_arrow(schema)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows as any Delta reader sees them, whoever wrote them."""
        if self._table:
            with self._reporting("read"):
                yield from pa.RecordBatchReader.from_stream(self._table.scan())

    def was_only_tidied(self) -> bool:
        """Since Lakemark's last commit, others have at most compacted or vacuumed the table."""
        for commit in self._table.history(100) if self._table else []:
            if _APP_ID in commit:
                return True
            if not commit.get("operation", "").startswith(_HARMLESS_OPERATIONS):
                break
        return False

    def commit(
        self,
        files: Sequence[DataFile],
        schema: pa.Schema,
        entry_number: int,
        *,
        key: Sequence[str] = (),
        data_change: bool = True,
    ) -> None:
        """Make `files` the table's content. With a changed schema, none of them may be live already."""
        properties = CommitProperties(
            custom_metadata={_APP_ID: str(entry_number)},
            max_commit_retries=0,
            app_transactions=[Transaction(_APP_ID, entry_number)],
        )
        live, now = self.live_paths, int(time.time() * 1000)
        added = [
            AddAction(self._name(file.path), file.size, {}, now, data_change, _statistics(file, schema, key))
            for file in files
            if file.path not in live
        ]
        try:
            if self._table is None:
                create_table_with_add_actions(
                    self.storage.uri(self.folder),
                    Schema.from_arrow(schema),
                    added,
                    configuration={"delta.checkpointInterval": "10"},
                    storage_options=self.storage.delta_options(),
                    commit_properties=properties,
                )
            elif self.has_schema(schema):
                gone = sorted(live - {file.path for file in files})
                actions = [*added, *(RemoveAction(self._name(path), data_change, now) for path in gone)]
                self._table.create_write_transaction(
                    actions,  # type: ignore[arg-type]
                    "append",
                    schema,
                    commit_properties=properties,
                    post_commithook_properties=_AFTER_COMMIT,
                )
            else:
                self._allow_zoneless_times(self._table, schema)
                self._table.create_write_transaction(
                    [*added], "overwrite", schema, commit_properties=properties
                )
        except (DeltaError, OSError) as error:
            self._judge_failed_commit(entry_number, error)

    def _judge_failed_commit(self, entry_number: int, error: Exception) -> None:
        """A reply can be lost, or a checkpoint fail, after the commit itself has landed."""
        now = DeltaFolder(self.storage, self.folder)
        # Others may have committed on top of it since.
        commits = now._table.history(100) if now._table else []
        if any(commit.get(_APP_ID) == str(entry_number) for commit in commits):
            return
        if now.entry_number != self.entry_number or isinstance(error, CommitFailedError):
            raise TableHeld(f"Another writer committed to `{self.folder}` first.", "Run again.") from None
        raise LakeError(
            f"The commit to `{self.folder}` failed: {error}", "Check the lake's storage."
        ) from None

    def _allow_zoneless_times(self, table: DeltaTable, schema: pa.Schema) -> None:
        if pa.timestamp("us") in schema.types and "timestampNtz" not in (
            table.protocol().reader_features or []
        ):
            table.alter.add_feature(
                TableFeatures.TimestampWithoutTimezone,
                allow_protocol_versions_increase=True,
                commit_properties=CommitProperties(max_commit_retries=0),
            )

    def vacuum(self, keep: timedelta) -> None:
        """Remove the files and the log of versions older than `keep`."""
        if not self._table:
            return
        # A version whose log file is gone could be committed again, unseen, by a writer that began before it.
        safe = keep if self.storage.has_locks else max(keep, GRACE)
        wanted = {
            f"delta.{name}RetentionDuration": f"interval {int(span.total_seconds())} seconds"
            for name, span in (("log", safe), ("deletedFile", keep))
        }
        with self._reporting("vacuumed"):
            if not wanted.items() <= self._table.metadata().configuration.items():
                self._table.alter.set_table_properties(wanted)
            expired = self._table.vacuum(dry_run=True, full=safe == keep)
            if safe != keep:
                # A young file that no commit names may be another writer's.
                expired += self._table.vacuum(ceil(safe / timedelta(hours=1)), dry_run=True, full=True)
            self.storage.delete(f"{self.folder}/{name}" for name in expired)
            self._table.create_checkpoint()
            self._table.cleanup_metadata()

    def _name(self, path: str) -> str:
        return path.removeprefix(f"{self.folder}/")

    @contextmanager
    def _reporting(self, done: str) -> Iterator[None]:
        try:
            yield
        except DeltaError as error:
            raise LakeError(
                f"The Delta table `{self.folder}` cannot be {done}: {error}", "Check the lake's storage."
            ) from None


def _statistics(file: DataFile, schema: pa.Schema, key: Sequence[str]) -> str:
    statistics: dict[str, Any] = {"numRecords": file.rows}
    # Readers take the bounds of other types through a float or cut them off, and then skip the wrong files.
    if key and file.low and (pa.types.is_integer(kind := schema.field(key[0]).type) or kind == pa.string()):
        statistics |= {
            "minValues": {key[0]: file.low[0]},
            "maxValues": {key[0]: file.high[0]},
            "nullCount": {key[0]: 0},
        }
    return json.dumps(statistics)
