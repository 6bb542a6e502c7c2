"""One Delta table. Lakemark writes the files; `deltalake` commits them.

`deltalake` is imported on first use, since a run that commits nothing does not need it.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from lakemark.errors import LakeError, Refused, TableHeld
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile
from lakemark.lake.storage import Storage

if TYPE_CHECKING:
    from deltalake import DeltaTable

_APP_ID = "lakemark"
#: How `deltalake` and Spark name the commits that change no row.
_HARMLESS_OPERATIONS = (
    "OPTIMIZE",
    "VACUUM",
    "SET TBLPROPERTIES",
    "UNSET TBLPROPERTIES",
    "ADD FEATURE",
    "UPGRADE PROTOCOL",
    "UPDATE TABLE METADATA",
    "UPDATE FIELD METADATA",
    "CHANGE COLUMN",
)
#: Without a lock, what is younger than this may matter to another writer.
GRACE = timedelta(hours=1)


@frozen
class Commit:
    version: int
    #: Tells it from the same version of a table that has taken this one's place.
    digest: str


class DeltaFolder:
    """A table at one version, by default the latest. A commit fails if anyone has committed since."""

    def __init__(self, storage: Storage, folder: str, version: int | None = None) -> None:
        """With a `version`, the table is not opened until a question needs more than that version's commit."""
        self.storage, self.folder = storage, folder
        if version is None:
            self._table = self._open()
            version = self._table.version() if self._table else -1
        self.version = version

    @cached_property
    def _table(self) -> "DeltaTable | None":
        table = self._open()
        if table is None or table.version() != self.version:
            raise overtaken(self.folder)
        return table

    def _open(self) -> "DeltaTable | None":
        # Opening a missing local table would create its folder.
        if self.storage.is_local and not self.storage.stat(f"{self.folder}/_delta_log"):
            return None
        from deltalake import DeltaTable
        from deltalake.exceptions import TableNotFoundError

        if self._is_stillborn():
            return None
        with self._reporting("opened"), suppress(TableNotFoundError):
            return DeltaTable(self.storage.uri(self.folder), storage_options=self.storage.delta_options())
        return None

    def _is_stillborn(self) -> bool:
        """A power cut can leave the latest commit empty. Readers pass over it, unless it is the first."""
        first = self.storage.is_local and self.storage.stat(self._commit_path(0))
        return bool(first and not first.size)

    @property
    def exists(self) -> bool:
        return self.version >= 0

    @property
    def id(self) -> str | None:
        return str(self._table.metadata().id) if self._table else None

    @cached_property
    def _commit_text(self) -> bytes:
        with suppress(FileNotFoundError):
            if self.exists:
                return bytes(self.storage.read(self._commit_path(self.version)).to_pybytes())
        return b""

    @property
    def last_commit(self) -> Commit:
        return Commit(self.version, xxh3_64_hexdigest(self._commit_text))

    def ends_with(self, commit: Commit) -> bool:
        """Takes two requests, however long the log is."""
        # In this order, since the log is cleaned from its oldest end.
        has_next = self.storage.stat(self._commit_path(commit.version + 1))
        return not has_next and self.last_commit == commit and bool(self._commit_text)

    @property
    def named_last(self) -> int:
        """The ledger entry that this very version names, or 0."""
        with suppress(ValueError):
            first_action = json.loads(self._commit_text.partition(b"\n")[0])
            return int(first_action.get("commitInfo", {}).get(_APP_ID, 0))
        return 0

    @cached_property
    def entry_number(self) -> int:
        """The ledger entry that the latest of Lakemark's commits names, or 0."""
        return self.named_last or (self._table and self._table.transaction_version(_APP_ID)) or 0

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self._table.schema().to_arrow() if self._table else [])

    @property
    def rows(self) -> int:
        return self._table.count() if self._table else 0

    @cached_property
    def live(self) -> dict[str, int]:
        """The size of each file. Kept, since `deltalake` reads the log again for each question."""
        if not self._table:
            return {}
        with self._reporting("read"):
            added = self._table.get_add_actions()
        names, sizes = (added.column(name).to_pylist() for name in ("path", "size_bytes"))
        return {f"{self.folder}/{unquote(name)}": size for name, size in zip(names, sizes, strict=True)}

    def known_to_hold(self, files: Sequence[DataFile]) -> "DeltaFolder":
        """Spares reading the log for them."""
        self.live = {file.path: file.size for file in files}
        return self

    def holds(self, files: Sequence[DataFile], schema: pa.Schema) -> bool:
        return self.keeps_files_for(schema) and self.live.keys() == {file.path for file in files}

    def keeps_files_for(self, schema: pa.Schema) -> bool:
        """Otherwise a commit has to overwrite the table, which cannot keep a file under its name."""
        from deltalake import Schema

        # Comments that others have put on columns do not count.
        same_columns = self.schema.equals(pa.schema(Schema.from_arrow(schema).to_arrow()))
        return self.exists and same_columns and not self._hides_rows

    @cached_property
    def _hides_rows(self) -> bool:
        """Another writer has marked rows as deleted, and left their files in place."""
        if not (self._table and "deletionVectors" in (self._table.protocol().reader_features or [])):
            return False
        with self._reporting("read"):
            added = pa.table(self._table.get_add_actions(flatten=True))
        return any(added["deletion_vector.cardinality"].to_pylist())

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows as any Delta reader sees them, whoever wrote them."""
        if self._table:
            with self._reporting("read"):
                yield from pa.RecordBatchReader.from_stream(self._table.scan())

    def was_only_tidied(self) -> bool:
        """Since Lakemark's last commit, others have changed no row."""
        for commit in self._table.history() if self._table else []:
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
    ) -> "DeltaFolder":
        """Make `files` the table's content, and give the new version."""
        from deltalake import CommitProperties, PostCommitHookProperties, Schema, Transaction
        from deltalake.exceptions import CommitFailedError, DeltaError
        from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

        table, version, now = self._table, self.version + 1, int(time.time() * 1000)
        if table and (partitions := table.metadata().partition_columns):
            raise Refused(
                f"`{self.folder}` is partitioned by {', '.join(partitions)}, which Lakemark's tables never are.",
                "Give the sync another `table`, or move this one away.",
            )
        options: dict[str, Any] = {
            "commit_properties": CommitProperties(
                custom_metadata={_APP_ID: str(entry_number)},
                max_commit_retries=0,
                app_transactions=[Transaction(_APP_ID, entry_number)],
            ),
            # Upkeep cleans the log. A commit would list all of it to do so.
            "post_commithook_properties": PostCommitHookProperties(cleanup_expired_logs=False),
        }
        actions: list[Any] = [
            AddAction(self._name(file.path), file.size, {}, now, data_change, _statistics(file, schema, key))
            for file in files
            if file.path not in self.live
        ]
        try:
            if table is None:
                if self._is_stillborn():
                    self.storage.delete([self._commit_path(0)])
                create_table_with_add_actions(
                    self.storage.uri(self.folder),
                    Schema.from_arrow(schema),
                    actions,
                    configuration={"delta.checkpointInterval": "10"},
                    storage_options=self.storage.delta_options(),
                    **options,
                )
            elif self.keeps_files_for(schema):
                for path in sorted(self.live.keys() - {file.path for file in files}):
                    actions.append(RemoveAction(self._name(path), data_change, now, self.live[path], {}))
                table.create_write_transaction(actions, "append", schema, **options)
            else:
                self._allow_zoneless_times(table, schema)
                version = table.version() + 1
                table.create_write_transaction(actions, "overwrite", schema, **options)
        except (DeltaError, OSError) as error:
            # A reply can be lost, or a checkpoint fail, after the commit itself has landed.
            found = DeltaFolder(self.storage, self.folder, version)
            if found.named_last != entry_number:
                if found._commit_text or isinstance(error, CommitFailedError):
                    raise overtaken(self.folder) from None
                raise LakeError(
                    f"The commit to `{self.folder}` failed: {error}", "Check the lake's storage."
                ) from None
        return DeltaFolder(self.storage, self.folder, version)

    def _allow_zoneless_times(self, table: "DeltaTable", schema: pa.Schema) -> None:
        from deltalake import CommitProperties, TableFeatures

        if pa.timestamp("us") in schema.types and "timestampNtz" not in (
            table.protocol().reader_features or []
        ):
            table.alter.add_feature(
                TableFeatures.TimestampWithoutTimezone,
                allow_protocol_versions_increase=True,
                commit_properties=CommitProperties(max_commit_retries=0),
            )
            self._flush(table.version())

    def vacuum(self, keep: timedelta) -> None:
        """Remove the files and the log of versions older than `keep`."""
        if not (table := self._table):
            return
        # A version whose log file is gone could be committed again, unseen, by a writer that began before it.
        safe = keep if self.storage.has_locks else max(keep, GRACE)
        wanted = {
            f"delta.{name}RetentionDuration": f"interval {int(span.total_seconds())} seconds"
            for name, span in (("log", safe), ("deletedFile", keep))
        }
        with self._reporting("vacuumed"):
            if not wanted.items() <= table.metadata().configuration.items():
                table.alter.set_table_properties(wanted)
            expired = table.vacuum(dry_run=True, full=safe == keep)
            if safe != keep:
                # A young file that no commit names may be another writer's.
                expired += table.vacuum(ceil(safe / timedelta(hours=1)), dry_run=True, full=True)
            self.storage.delete(f"{self.folder}/{name}" for name in expired)
            table.create_checkpoint()
            self._flush(table.version())
            table.cleanup_metadata()

    def flushed(self) -> Commit:
        self._flush(self.version)
        return self.last_commit

    def _flush(self, version: int) -> None:
        """`deltalake` leaves what it writes in the system's cache."""
        commit, new_folders = self._commit_path(version), [] if version else [self.folder, ""]
        checkpoint = commit.removesuffix("json") + "checkpoint.parquet"
        self.storage.flush([commit, checkpoint, f"{self.folder}/_delta_log", *new_folders])

    def _commit_path(self, version: int) -> str:
        return f"{self.folder}/_delta_log/{version:020d}.json"

    def _name(self, path: str) -> str:
        return path.removeprefix(f"{self.folder}/")

    @contextmanager
    def _reporting(self, done: str) -> Iterator[None]:
        from deltalake.exceptions import DeltaError

        try:
            yield
        except DeltaError as error:
            raise LakeError(
                f"The Delta table `{self.folder}` cannot be {done}: {error}", "Check the lake's storage."
            ) from None


def overtaken(table: str) -> TableHeld:
    return TableHeld(f"Another writer committed to `{table}` first.", "Run again.")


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
