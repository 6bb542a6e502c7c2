"""Which columns of a sync are measures, and what that makes of a change log's images."""

import pyarrow as pa

from lakemark.columns.types import MAX_DIGITS
from lakemark.config.sync import Mode, SyncConfig
from lakemark.errors import ConfigError
from lakemark.shaping.shape import Carried, Images


def measures_of(
    sync: SyncConfig, carried: list[Carried], key: tuple[str, ...], stored: dict[str, str], mode: Mode
) -> dict[str, str]:
    if mode != "merge":
        if any(how != "overwrite" for how in (sync.measures or {}).values()):
            raise ConfigError(
                f"`measures` are folded by key, which {mode} mode does not do.", "Use merge mode."
            )
        return {}
    if sync.measures is None:
        changed = {name.casefold() for name in (*sync.protect, *sync.types, *key)}
        return {
            c.name: "overwrite" for c in carried if c.source.is_measure and c.name.casefold() not in changed
        }
    if both := set(stored.values()) & set(key):
        raise ConfigError(f"`{min(both)}` is both a key and a measure.", "Take it out of one of them.")
    return {stored[name]: how for name, how in sync.measures.items()}


def images_for(mode: Mode, measures: dict[str, str], has_source_key: bool, is_coarser: bool) -> Images:
    if mode != "merge":
        return "signed"
    folds, has_groups = set(measures.values()), is_coarser or not has_source_key
    has_extremes = bool(folds & {"min", "max"})
    if ("sum" in folds and (has_groups or has_extremes)) or (has_groups and has_extremes):
        if overwritten := [name for name, how in measures.items() if how == "overwrite"]:
            raise ConfigError(
                f"`{overwritten[0]}` is to be overwritten, but the rows of a group have no last one.",
                "Make it a `sum`, `min` or `max`.",
            )
        return "add"
    if is_coarser:
        raise ConfigError(
            "The key is coarser than the source table's, so one row's delete would take its whole group along.",
            "Keep all its key columns in `key`, with no formula on them, or give the sync a `sum` measure.",
        )
    return "as_sent" if has_extremes else "replace"


def room_for_sums(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_decimal(kind):
        return pa.decimal128(MAX_DIGITS, kind.scale)
    return pa.int64() if pa.types.is_integer(kind) else pa.float64()
