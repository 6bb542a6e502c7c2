"""Table pages of 50 fields, from a recorded SOAP reply to columns: Lakemark against slicing rows in Python.

    python benchmarks/sap_pages.py --rows 50000 --peer-python PYTHON_WITH_PANDAS

Both sides start from the same bytes, and no server takes part. The figures are CPU seconds, best of several.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path
from unittest import mock
from xml.etree.ElementTree import fromstring

#: Name, dictionary type, length, decimals. The mix is that of a sales document's items.
FIELDS = [
    ("MANDT", "CLNT", 3, 0),
    ("VBELN", "CHAR", 10, 0),
    ("POSNR", "NUMC", 6, 0),
    ("MATNR", "CHAR", 18, 0),
    ("ARKTX", "CHAR", 40, 0),
    ("WAERK", "CUKY", 5, 0),
    *((f"CODE{n}", "CHAR", (1, 2, 3, 4, 10, 12)[n % 6], 0) for n in range(26)),
    *((f"NUMBER{n}", "NUMC", 6, 0) for n in range(4)),
    *((f"DATE{n}", "DATS", 8, 0) for n in range(4)),
    ("ERZET", "TIMS", 6, 0),
    *((f"AMOUNT{n}", "CURR", 15, 2) for n in range(4)),
    *((f"QUANTITY{n}", "QUAN", 13, 3) for n in range(4)),
    ("COUNTER", "INT4", 10, 0),
]
TEXTS = [
    "Hex bolt M8",
    "Pallet, wooden",
    "Bearing 6204",
    "Dichtung für Gehäuse",
    "Nuts &amp; washers",
    "Seal kit",
    "",
]
ROUNDS = 7


def cell(chance, row, name, kind, length, decimals):
    if kind in ("CURR", "QUAN", "INT4"):
        number = (
            f"{chance.randrange(10**7) / 10**decimals:.{decimals}f}{'-' if chance.random() < 0.1 else ' '}"
        )
        return number.rjust(length)
    if name == "ARKTX":
        text = chance.choice(TEXTS)
        return text.ljust(length + 4 * text.count("&"))
    fixed = {"MANDT": "100", "VBELN": f"{row // 5:010}", "POSNR": f"{row % 5:05}0", "ERZET": "101500"}
    if name in fixed:
        return fixed[name]
    if kind == "CUKY":
        return chance.choice(["EUR  ", "USD  ", "JPY  "])
    if kind == "DATS":
        return chance.choice(["00000000", f"2025{chance.randint(1, 12):02}{chance.randint(1, 28):02}"])
    digits = f"{chance.randrange(10**length):0{length}}"
    return digits if kind == "NUMC" else digits[: chance.choice([0, length, length])].ljust(length)


def record(rows):
    chance, layout, offset = random.Random(1), [], 0
    for name, _, length, _ in FIELDS:
        layout.append(
            f"<item><FIELDNAME>{name}</FIELDNAME><OFFSET>{offset:06}</OFFSET><LENGTH>{length:06}</LENGTH></item>"
        )
        offset += length
    lines = ("".join(cell(chance, row, *field) for field in FIELDS).rstrip() for row in range(rows))
    return (
        '<?xml version="1.0" encoding="UTF-8"?><e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/">'
        '<e:Body><urn:RFC_READ_TABLE.Response xmlns:urn="urn:sap-com:document:sap:rfc:functions">'
        f"<DATA>{''.join(f'<item><WA>{line}</WA></item>' for line in lines)}</DATA>"
        f"<FIELDS>{''.join(layout)}</FIELDS></urn:RFC_READ_TABLE.Response></e:Body></e:Envelope>"
    ).encode()


def best_seconds(work):
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def time_lakemark(reply, rows):
    """The whole read of a page, down to typed columns and true amounts. Only the HTTP call is replaced."""
    from lakemark.config.sources import SapConfig
    from lakemark.sources.http import HttpClient, Reply
    from lakemark.sources.sap.dictionary import Field
    from lakemark.sources.sap.system import System
    from lakemark.sources.sap.tables.table import Table, Tables

    system = System(SapConfig(url="http://127.0.0.1"))
    system.table_read_options = frozenset({"GET_SORTED"})
    tables = Tables(system, page_size=rows + 1)
    tables.currency_decimals = {"JPY": 0}
    fields = [
        Field(*field, is_key=at < 3, currency=("VBAP", "WAERK") if field[1] == "CURR" else None)
        for at, field in enumerate(FIELDS)
    ]
    table = Table(tables, "VBAP", fields)
    with mock.patch.object(HttpClient, "request", lambda *_, **__: Reply(200, {}, reply, "")):
        [page] = table.pages(list(table.fields))
        assert len(page) == rows and page.schema.types == [field.column.type for field in fields]
        return best_seconds(lambda: list(table.pages(list(table.fields))))


def time_peer(reply):
    import pandas as pd

    def as_text():
        answer = fromstring(reply)
        slots = [
            (int(item.findtext("OFFSET")), int(item.findtext("OFFSET")) + int(item.findtext("LENGTH")))
            for item in answer.iterfind(".//FIELDS/item")
        ]
        lines = (line.text for line in answer.iter("WA"))
        cells = [[line[start:end].strip() for start, end in slots] for line in lines]
        return pd.DataFrame(cells, columns=[name for name, *_ in FIELDS])

    def typed():
        frame = as_text()
        for name, kind, *_ in FIELDS:
            if kind == "DATS":
                frame[name] = pd.to_datetime(frame[name], format="%Y%m%d", errors="coerce")
            elif kind in ("CURR", "QUAN", "INT4"):
                number = int if kind == "INT4" else Decimal
                frame[name] = [
                    -number(text[:-1]) if text[-1] == "-" else number(text) for text in frame[name].tolist()
                ]
        return frame

    print(best_seconds(as_text), best_seconds(typed))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=50_000, help="rows in the page")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has pandas")
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        time_peer(arguments.peer.read_bytes())
        return
    reply = record(arguments.rows)
    ours = time_lakemark(reply, arguments.rows)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "reply.xml").write_bytes(reply)
        theirs = subprocess.check_output([arguments.peer_python, __file__, "--peer", path]).split()
    print(f"{arguments.rows:,} rows, {len(FIELDS)} fields, {len(reply) / 1e6:.1f} MB")
    print(f"Lakemark, typed Arrow columns   {ours:6.3f} s")
    for name, seconds in zip(("left as text", "with types"), map(float, theirs), strict=True):
        print(f"Sliced rows, {name:18} {seconds:6.3f} s   Lakemark is {seconds / ours:.1f}x as fast")


if __name__ == "__main__":
    main()
