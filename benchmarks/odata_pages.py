"""Decoding a recorded OData V2 page: Lakemark against pyodata. No server is timed.

pyodata installs a top-level `tests` package, so keep it out of the environment that runs the tests:

    pip install --target .peers pyodata && PYTHONPATH=.peers python benchmarks/odata_pages.py
"""

import argparse
import json
import random
import time
from types import SimpleNamespace

import httpx
import pyodata

from lakemark.columns.texts import parse_texts
from lakemark.sources.replies import Reply
from lakemark.sources.sap.odata.metadata import entity_sets
from lakemark.sources.sap.odata.pages import read_page

URL = "https://sap.example.com/sap/opu/odata/sap/ZITEMS_SRV"
#: Fifty fields, mixed as in a sales order item.
KINDS = {
    'Type="Edm.String" MaxLength="40"': (30, lambda draw: f"{draw(10 ** (1 + draw(12))):010}"),
    'Type="Edm.Decimal" Precision="15" Scale="2"': (10, lambda draw: f"{draw(10**7)}.{draw(100):02}"),
    'Type="Edm.DateTime" sap:display-format="Date"': (
        4,
        lambda draw: f"/Date({(19000 + draw(900)) * 86400000})/",
    ),
    'Type="Edm.DateTimeOffset"': (1, lambda draw: f"/Date({17 * 10**11 + draw(10**10)}+0000)/"),
    'Type="Edm.Time"': (1, lambda draw: f"PT{draw(24):02}H{draw(60):02}M{draw(60):02}S"),
    'Type="Edm.Int32"': (2, lambda draw: draw(1000)),
    'Type="Edm.Boolean"': (2, lambda draw: bool(draw(2))),
}
FIELDS = {
    f"FIELD_{number}": kind
    for number, kind in enumerate(kind for kind, (count, _) in KINDS.items() for _ in range(count))
}
METADATA = f"""<edmx:Edmx Version="1.0" xmlns:edmx="http://schemas.microsoft.com/ado/2007/06/edmx"
 xmlns:sap="http://www.sap.com/Protocols/SAPData"><edmx:DataServices>
<Schema Namespace="S" xmlns="http://schemas.microsoft.com/ado/2008/09/edm">
<EntityType Name="Item"><Key><PropertyRef Name="FIELD_0"/></Key>
{"".join(f'<Property Name="{name}" {kind}/>' for name, kind in FIELDS.items())}</EntityType>
<EntityContainer Name="C"><EntitySet Name="Items" EntityType="S.Item"/></EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>""".encode()


def record(rows):
    draw = random.Random(1).randrange
    entities = [
        {"__metadata": {"id": f"{URL}/Items('{row}')", "uri": f"{URL}/Items('{row}')", "type": "S.Item"}}
        | {name: KINDS[kind][1](draw) for name, kind in FIELDS.items()}
        for row in range(rows)
    ]
    return json.dumps({"d": {"results": entities}}, separators=(",", ":")).encode()


def lakemark_decoder(body):
    gateway = SimpleNamespace(get=lambda *_, **__: Reply(200, httpx.Headers(), METADATA, URL))
    properties = list(entity_sets(gateway, URL)["Items"].properties.values())

    def decode():
        rows = read_page(Reply(200, httpx.Headers(), body, URL), properties, v4=False).rows
        # A run parses the remaining text later; it counts here so that both sides end with typed values.
        return len([parse_texts(rows[each.name], each.column.type) for each in properties][-1])

    return decode


def pyodata_decoder(body):
    reply = SimpleNamespace(status_code=200, headers={}, url=URL, content=body, json=lambda: json.loads(body))
    service = pyodata.Client(URL, SimpleNamespace(request=lambda *_, **__: reply), metadata=METADATA)
    return lambda: len(service.entity_sets.Items.get_entities().execute())


def best_seconds(decode, rows):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        assert decode() == rows
        seconds.append(time.process_time() - start)
    return min(seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    rows = parser.parse_args().rows
    page = record(rows)
    ours, theirs = (best_seconds(decoder(page), rows) for decoder in (lakemark_decoder, pyodata_decoder))
    print(f"{rows:,} rows of {len(FIELDS)} fields, {len(page) / 1e6:.0f} MB; CPU seconds, best of 3")
    print(f"pyodata {theirs:.3f}  Lakemark {ours:.3f}  ratio {theirs / ours:.1f}x (goal 5x)")
