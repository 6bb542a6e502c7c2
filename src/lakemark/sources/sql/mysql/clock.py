"""The server's time, and its open transactions if the user has the PROCESS privilege."""

import time
from datetime import UTC, timedelta, tzinfo
from functools import partial
from uuid import uuid4

from lakemark.sources.protocol import Clock
from lakemark.sources.sql.clocks import UNTRACED, server_zone, still_open
from lakemark.sources.sql.mysql.connections import Connections

_NOW = """
SELECT utc, timestampdiff(SECOND, utc, convert_tz(utc, '+00:00', zone)), zone
FROM (SELECT utc_timestamp(6) AS utc, @@global.time_zone AS zone) here"""
# A transaction's id changes when it first writes, so thread and start name it. A prepared one has no thread.
_TRANSACTIONS = f"""
SELECT instr(trx_query, '{{token}}'), NOT trx_is_read_only AND NOT trx_autocommit_non_locking,
       IF(trx_mysql_thread_id, concat(trx_mysql_thread_id, ':', trx_started), concat('{UNTRACED}:', trx_id))
FROM information_schema.innodb_trx"""
_BEGIN = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
_LACKS_PRIVILEGE = 1227
#: InnoDB renews its list of transactions only when nobody has read it for a tenth of a second.
_PAUSE = 0.11
_TRIES = 3


def read_clock(connections: Connections, zone: tzinfo | None) -> Clock:
    [(now, offset, zone_name)] = connections.query(_NOW)
    now = now.replace(tzinfo=UTC)
    connections.query(_BEGIN)
    names, untraced = still_open(partial(_open_transactions, connections), _PAUSE)
    # The snapshot has to be younger than the last look.
    connections.query(_BEGIN)
    return Clock(now, zone or server_zone(zone_name, now, timedelta(seconds=offset)), names, untraced)


def _open_transactions(connections: Connections) -> set[str]:
    """The list is fresh if it shows the very statement that reads it."""
    for _ in range(_TRIES):
        rows = connections.query_unless(_TRANSACTIONS.format(token=uuid4().hex), _LACKS_PRIVILEGE)
        if rows is None:
            return set()
        if any(is_this for is_this, _, _ in rows):
            return {name for _, may_write, name in rows if may_write}
        time.sleep(_PAUSE)
    return {UNTRACED}
