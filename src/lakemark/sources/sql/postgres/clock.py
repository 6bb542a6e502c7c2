"""The server's time, and the transactions that may still commit rows stamped before it."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from lakemark.sources.protocol import Clock
from lakemark.sources.sql.postgres.connections import APPLICATION_NAME, Connections
from lakemark.sources.sql.transactions import UNTRACED, still_open

# A standby has got only as far as the last commit that it replayed.
_NOW = """
SELECT (extract(epoch FROM CASE WHEN pg_is_in_recovery() THEN least(now(), pg_last_xact_replay_timestamp())
                                ELSE now() END) * 1000000)::bigint,
       current_setting('TimeZone'), extract(timezone FROM now())::int"""
# Any role sees these columns of any session, except `backend_type`. A transaction has a virtual id from its
# start, when it takes its `now()`, and a real one only once it writes. A standby knows just the real ones.
OPEN_TRANSACTIONS = f"""
SELECT pid || ':' || virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'virtualxid' AND virtualxid = virtualtransaction AND NOT pg_is_in_recovery()
  AND datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
  AND application_name <> '{APPLICATION_NAME}'
  AND coalesce(backend_type, '') NOT IN ('autovacuum worker', 'parallel worker', 'walsender')
UNION
SELECT '{UNTRACED}:' || transaction FROM pg_prepared_xacts WHERE database = current_database()
UNION
SELECT '{UNTRACED}:' || oldest FROM txid_snapshot_xmin(txid_current_snapshot()) oldest
WHERE pg_is_in_recovery() AND age(mod(oldest, 4294967296)::text::xid) > 0"""


def read_clock(connections: Connections, zone: tzinfo | None, *, patient: bool) -> Clock:
    [(microseconds, zone_name, offset)] = connections.query(_NOW, pinned=False)
    now = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)

    def look() -> set[str]:
        return {name for (name,) in connections.query(OPEN_TRANSACTIONS, pinned=False)}

    names, untraced = still_open(look, patient=patient)
    return Clock(now, zone or _zone(zone_name, now, timedelta(seconds=offset)), names, untraced)


def _zone(name: str, now: datetime, offset: timedelta) -> tzinfo:
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return timezone(offset)
    return zone if now.astimezone(zone).utcoffset() == offset else timezone(offset)
