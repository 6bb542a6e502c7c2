"""The columns that Lakemark adds to the source's."""

import pyarrow as pa

REQUEST = "_request"
RECORD = "_record"
MODE = "_mode"
SYNC = "_sync"
FILE = "_file"
SYNCED_AT = "_synced_at"
ROW_NUMBER = "_row_number"
#: Decides between rows of one key that come from a source with no order of its own.
RECENCY = "_recency"
POSITION = "_position"
REASON = "_reason"
VALID_FROM = "_valid_from"
VALID_TO = "_valid_to"
OWN_COLUMNS = (
    *(REQUEST, RECORD, MODE, SYNC, FILE, SYNCED_AT, ROW_NUMBER),
    *(RECENCY, POSITION, REASON, VALID_FROM, VALID_TO),
)

NEW, BEFORE, AFTER, REVERSE, DELETE, ADD = "N", "X", "", "R", "D", "A"
RECORD_MODES = (NEW, BEFORE, AFTER, REVERSE, DELETE, ADD)

LOG_FIELDS = (pa.field(REQUEST, pa.int64()), pa.field(RECORD, pa.int64()), pa.field(MODE, pa.string()))

#: Each task numbers its records from its own multiple of this, so tasks need not know of each other.
RECORDS_PER_TASK = 10**12


def record_numbers(task: int, done: int, count: int) -> pa.Array:
    first = task * RECORDS_PER_TASK + done + 1
    return pa.arange(first, first + count)
