"""The server's time, and the transactions that may still commit rows stamped before it."""

from datetime import UTC, datetime, timedelta, tzinfo

from lakemark.sources.protocol import Clock
from lakemark.sources.sql.clocks import server_zone, still_open
from lakemark.sources.sql.postgres.connections import Connections
from lakemark.sources.sql.postgres.dialect import OPEN_TRANSACTIONS

# A standby has got only as far as the last commit that it replayed.
_NOW = """
SELECT (extract(epoch FROM CASE WHEN pg_is_in_recovery() THEN least(now(), pg_last_xact_replay_timestamp())
                                ELSE now() END) * 1000000)::bigint,
       current_setting('TimeZone'), extract(timezone FROM now())::int"""


def read_clock(connections: Connections, zone: tzinfo | None, *, patient: bool) -> Clock:
    [(microseconds, zone_name, offset)] = connections.query(_NOW, pinned=False)
    now = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)

    def look() -> set[str]:
        return {name for (name,) in connections.query(OPEN_TRANSACTIONS, pinned=False)}

    names, untraced = still_open(look, 0.01 if patient else None)
    return Clock(now, zone or server_zone(zone_name, now, timedelta(seconds=offset)), names, untraced)
