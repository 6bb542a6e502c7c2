"""A small ERP in SQLite: synced, changed and synced again."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pyarrow as pa

from lakemark.config.loading import parse_config
from lakemark.errors import Refused
from lakemark.frozen import frozen
from lakemark.project import Project
from lakemark.results import RunResult

_CONFIG = """\
# The Lakemark demo. Change erp.db with any SQLite tool, then: lakemark run
lake: ./lake
sources:
  erp: sqlite:///erp.db
defaults:
  source: erp
syncs:
  customers:                        # small: read in full, and compared
    object: customers
  orders:
    object: orders
    incremental: updated_at         # read only what changed
    measures: {amount: overwrite}   # negate old amounts in the change log
    deletes: always                 # look for vanished keys on every run
  order_items:                      # no change time: follows its order's
    object: order_items
    incremental:
      type: twin
      table: orders
      mapping: order_items-order_id=orders-id
      fields: [updated_at]
    deletes: always
"""
_SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, country TEXT NOT NULL);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers, status TEXT NOT NULL,
    amount DECIMAL(15,2) NOT NULL, updated_at TIMESTAMP NOT NULL);
CREATE INDEX orders_by_change ON orders (updated_at);
CREATE TABLE order_items (
    order_id INTEGER NOT NULL REFERENCES orders, item INTEGER NOT NULL, material TEXT NOT NULL,
    quantity INTEGER NOT NULL, PRIMARY KEY (order_id, item));
"""
_CHANGED_ORDER = 4711
_ORDERS = range(4001, 5001)
_LOG = """
SELECT _request, _mode,
       CASE _mode WHEN 'N' THEN 'new' WHEN 'X' THEN 'before'
                  WHEN 'R' THEN 'deleted' ELSE 'after' END AS image,
       id, status, amount
FROM orders__changelog WHERE _request > {after} ORDER BY _request, _record
"""


@frozen
class Demo:
    config: Path
    #: The folder held no demo before.
    new: bool
    first: list[RunResult]
    changes: list[str]
    second: list[RunResult]
    #: What the second run added to the change log of `orders`.
    log: pa.Table


def run_demo(folder: Path, config_name: str = "lakemark.yaml") -> Demo:
    """Build the demo in `folder`, or go on with the one that is there. Nothing else is ever touched."""
    config, database = folder / config_name, folder / "erp.db"
    new = not config.exists()
    if new:
        _refuse_to_replace(database, folder / "lake")
        folder.mkdir(parents=True, exist_ok=True)
        config.write_text(_CONFIG)
    elif not config.read_bytes().startswith(_CONFIG.partition(".")[0].encode()):
        _refuse_to_replace(config)
    # The file may since have been pointed at real data, which the demo has no business running.
    project = Project(parse_config(_CONFIG, folder.absolute()))
    with closing(sqlite3.connect(database)) as erp:
        if not erp.execute("SELECT 1 FROM sqlite_master").fetchone():
            _build(erp)
        first = project.run(check=True)
        changes = _change(erp)
    second = project.run(check=True)
    after = next(result.request for result in first if result.sync == "orders")
    return Demo(config, new, first, changes, second, project.sql(_LOG.format(after=after or 0)).read_all())


def _refuse_to_replace(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise Refused(f"{path} exists, and is not the demo's.", "Nothing was changed. Name a new folder.")


def _build(erp: sqlite3.Connection) -> None:
    random = Random(0)
    names = [
        f"{place} {trade}"
        for place in ("Alpine", "Harbour", "Meadow", "Northern", "River")
        for trade in ("Tools", "Foods", "Textiles", "Metals")
    ]
    erp.executescript(f"BEGIN; {_SCHEMA}")
    with erp:
        for number, name in enumerate(names, 1):
            erp.execute(
                "INSERT INTO customers VALUES (?, ?, ?)", (number, name, random.choice(["DE", "FR", "US"]))
            )
        for order in _ORDERS:
            quantities = [random.randint(1, 9) for _ in range(random.randint(1, 4))]
            age = timedelta(hours=_ORDERS.stop - order + 24)
            _add_order(
                erp, order, random.randint(1, len(names)), [1] if order == _CHANGED_ORDER else quantities, age
            )


def _add_order(
    erp: sqlite3.Connection, order: int, customer: int, quantities: list[int], age: timedelta
) -> None:
    erp.execute(
        "INSERT INTO orders VALUES (?, ?, 'open', ?, ?)", (order, customer, 10 * sum(quantities), _ago(age))
    )
    for item, quantity in enumerate(quantities, 1):
        erp.execute(
            "INSERT INTO order_items VALUES (?, ?, ?, ?)",
            (order, item, f"PAL-{order * item % 97:02}", quantity),
        )


def _change(erp: sqlite3.Connection) -> list[str]:
    oldest, newest = erp.execute(
        "SELECT min(id), coalesce(max(id), 0) FROM orders WHERE id != ?", (_CHANGED_ORDER,)
    ).fetchone()
    added = max(newest, _CHANGED_ORDER) + 1
    with erp:
        erp.execute("UPDATE order_items SET quantity = quantity + 2 WHERE order_id = ?", (_CHANGED_ORDER,))
        amounts = erp.execute(
            "UPDATE orders SET amount = amount + 20, updated_at = ? WHERE id = ? RETURNING amount",
            (_ago(timedelta()), _CHANGED_ORDER),
        ).fetchall()
        _add_order(erp, added, 1, [3, 2], timedelta())
        erp.execute("DELETE FROM orders WHERE id = ?", (oldest,))
        erp.execute("DELETE FROM order_items WHERE order_id = ?", (oldest,))
    return [
        f"Order {oldest} is deleted.",
        *(f"Order {_CHANGED_ORDER} goes from {amount - 20:.2f} to {amount:.2f}." for (amount,) in amounts),
        f"Order {added} is new.",
    ]


def _ago(age: timedelta) -> str:
    return f"{datetime.now(UTC) - age:%Y-%m-%d %H:%M:%S}"
