"""A system that has only the essential modules, and spells its SOAP differently."""

import re

import pytest

from tests.sources.loopback import Answer


@pytest.mark.parametrize("spelling", ["prefixed", "indented", "bare faults"])
def test_tables_sync_with_two_modules_and_any_spelling(any_sap, lake, spelling):
    sap = any_sap
    sap.modules = {name: sap.modules[name] for name in ("RFC_READ_TABLE", "DDIF_FIELDINFO_GET")}
    del sap.tables["TCURX"]

    def respelt(call):
        answer = sap._serve(call)
        body = answer.body.replace(b"SOAP-ENV", b"s")
        if spelling == "prefixed":
            body = re.sub(rb"<(/?)(\w+)>", rb"<\1s:\2>", body)
        elif spelling == "indented":
            body = re.sub(rb"(</[^>]+>|<item>|<DATA>)", rb"\1\n  ", body)
        else:
            body = re.sub(rb"<detail>.*</detail>", b"", body)
        return Answer(answer.status, body, answer.headers)

    sap.http.interfere = respelt
    sap.create("ZDOC", "ID CHAR 2 key, TEXT CHAR 5, NET CURR 9.2 currency=ZDOC-CUKY, CUKY CUKY, AEDAT DATS")
    sap.insert("ZDOC", *({"ID": name, "TEXT": " a&b", "NET": "1.00", "AEDAT": "20250101"} for name in "ABC"))
    lake.define(sap, "ZDOC", incremental="AEDAT", page_size=2).run()
    sap.update("ZDOC", "ID = 'B'", NET="2.00", AEDAT=f"{sap.now:%Y%m%d}")
    assert lake.changes() == (0, 1, 0)
    assert lake.rows("ID TEXT NET") == [("A", " a&b", 1), ("B", " a&b", 2), ("C", " a&b", 1)]
    assert [found.name for found in lake.project.discover("sap", "zdoc")] == ["ZDOC"]
    assert "no table or view named `ZNONE`" in lake.define(sap, "ZNONE").failure()
