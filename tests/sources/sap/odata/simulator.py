"""SAP Gateway on loopback: ODP queues and ordinary entity sets, in V2 and V4, with their known traps.

A page is served once. Tokens expire. Links name the server's inner address. Rows have no order unless
one is asked for. Unknown options, and filters that Gateway would reject, are rejected.
"""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import quote, urlencode

from tests.sources.loopback import Answer, Loopback
from tests.sources.sap.odata.wire import Field, FilterParser, metadata, refusal, spelt

USER, PASSWORD, CLIENT = "EXTRACT", "s3cret/of@odata%", "100"
CATALOGUE = "/sap/opu/odata/IWFND/CATALOGSERVICE;v=2/ServiceCollection"
QUEUE_FIELDS = [
    Field("ODQ_CHANGEMODE", filterable=False),
    Field("ODQ_ENTITYCNTR", "Decimal", {"Precision": 37, "Scale": 0}, filterable=False),
]


@dataclass
class EntitySet:
    name: str
    fields: list
    key: list
    tracks: bool = False
    #: `before` sends before images and `additive` differences; `after` and `slt` send after images only.
    images: str | None = None
    #: Options that a hand-written service accepts and then disregards.
    ignores: tuple = ()
    pages_itself: bool = True
    omits_delta_link: bool = False
    #: A V4 delta may hold only the properties that changed.
    sends_only_changes: bool = False
    rows: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    #: token: (events it covers, whether it ended a first load)
    tokens: dict = field(default_factory=dict)

    def __post_init__(self):
        self.is_queue = self.images is not None
        self.tracks |= self.is_queue
        self.declared_key = self.key + [each.name for each in QUEUE_FIELDS if self.is_queue]
        self.measures = [each.name for each in self.fields if "sap:aggregation-role" in each.facets]
        self.fields = self.fields + QUEUE_FIELDS * self.is_queue
        self.fields += [Field("IUUC_OPERATION", filterable=False)] * (self.images == "slt")

    def put(self, **values):
        key = tuple(values[name] for name in self.key)
        old = self.rows.get(key)
        new = self.rows[key] = {**(old or {}), **values}
        if not self.is_queue:
            self.events.append((key, set(values) if old else None))
        elif old is None:
            self._queue(new, "C", 1, "I")
        elif self.images == "additive":
            self._queue(new | {name: new[name] - old[name] for name in self.measures}, "U", 0, "U")
        else:
            if self.images == "before":
                self._queue(old | {name: -old[name] for name in self.measures}, "U", -1, "U")
            self._queue(new, "U", 1, "U")

    def delete(self, *key, archived=False):
        del self.rows[key]
        if self.is_queue:
            self._queue(dict(zip(self.key, key, strict=True)), "D", -1, "A" if archived else "D")
        else:
            self.events.append((key, None))

    def _queue(self, row, mode, counter, operation):
        self.events.append(
            row | {"ODQ_CHANGEMODE": mode, "ODQ_ENTITYCNTR": str(counter), "IUUC_OPERATION": operation}
        )


class Gateway(Loopback):
    def __init__(self):
        super().__init__()
        self.services, self.descriptions, self.unserved_pages = {}, {}, {}
        self._numbers = count(1)

    @property
    def source(self):
        return {"type": "sap", "url": self.url, "client": CLIENT, "user": USER, "password": PASSWORD}

    def publish(self, service, entity_set, description="", v4=False):
        path = (
            f"/sap/opu/odata4/sap/{service}/srvd_a2x/sap/api/0001" if v4 else f"/sap/opu/odata/sap/{service}"
        )
        self.services.setdefault(path, {})[entity_set.name] = entity_set
        self.descriptions[path] = description
        entity_set.path = f"{path}/{entity_set.name}"
        return entity_set

    def reads_of(self, entity_set):
        return [call for call in self.calls if call.path == entity_set.path]

    def answer(self, call):
        if call.headers["Authorization"] != f"Basic {b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}":
            return Answer(401, b"<html>Logon failed</html>")
        if call.query.get("sap-client") != CLIENT:
            return Answer(401, b"<html>No such user in the default client</html>")
        if call.method != "GET":
            return Answer(403, b"<html>Service cannot be reached</html>")
        if call.path == CATALOGUE:
            listed = [path for path in self.services if "/odata4/" not in path]
            entries = [{"ServiceUrl": self._inner(p), "Description": self.descriptions[p]} for p in listed]
            return Answer(body={"d": {"results": entries}})
        service, _, name = call.path.rpartition("/")
        if service not in self.services:
            raise refusal("No service found for namespace", "/IWFND/MED/170", 403)
        sets, v4 = self.services[service], "/odata4/" in service
        if name == "$metadata":
            return Answer(body=metadata(sets.values(), v4))
        if "application/json" not in call.headers["Accept"]:
            return Answer(body=b"<feed/>")
        if name.startswith("DeltaLinksOf"):
            tokens = sets[name.removeprefix("DeltaLinksOf")].tokens.items()
            entries = [{"DeltaToken": token, "IsInitialLoad": first} for token, (_, first) in tokens]
            return Answer(body={"d": {"results": entries[::-1]}})
        if name not in sets:
            raise refusal(f"Resource not found for the segment '{name}'", status=404)
        return self._read(call, sets[name], v4)

    def _inner(self, path):
        return f"http://127.0.0.1:0{path}"

    def _read(self, call, entity_set, v4):
        token_option = "$deltatoken" if v4 else "!deltatoken"
        options = {name: value for name, value in call.query.items() if name not in entity_set.ignores}
        known = {"sap-client", "$select", "$filter", "$orderby", "$top", "$skiptoken", token_option}
        if unknown := set(options) - known:
            raise refusal(f"Invalid system query option {unknown}")
        prefer = call.headers.get("Prefer", "")
        tracks = "odata.track-changes" in prefer and entity_set.tracks and "$top" not in options
        kept = {name: options[name] for name in ("$select", "$filter") if name in options}
        if "$skiptoken" in options:
            if options["$skiptoken"] not in self.unserved_pages:
                raise refusal("The page cannot be read again", "RSODP_ODATA/012")
            entries, token = self.unserved_pages.pop(options["$skiptoken"])
        else:
            entries = self._entries(entity_set, options, options.get(token_option, "").strip("'"), v4)
            token = f"D20250101000000_{next(self._numbers):09}" if tracks else None
            if tracks:
                entity_set.tokens[token] = len(entity_set.events), token_option not in options
        size = re.search(r"odata\.maxpagesize=(\d+)", prefer)
        size = int(size[1]) if size and entity_set.pages_itself else len(entries)
        body = {"value" if v4 else "results": entries[:size]}
        if len(entries) > size:
            page = f"P{next(self._numbers)}"
            self.unserved_pages[page] = entries[size:], token
            body["@odata.nextLink" if v4 else "__next"] = f"{entity_set.name}?$skiptoken={page}"
        elif token and not entity_set.omits_delta_link:
            query = urlencode(
                kept | {token_option: token if v4 else f"'{token}'"}, safe="$!'", quote_via=quote
            )
            body["@odata.deltaLink" if v4 else "__delta"] = self._inner(f"{entity_set.path}?{query}")
        applied = {"Preference-Applied": "odata.track-changes"} if tracks else {}
        return Answer(body=body if v4 else {"d": body}, headers=applied)

    def _entries(self, entity_set, options, token, v4):
        passes = FilterParser(options.get("$filter", ""), entity_set, v4).test
        names = options["$select"].split(",") if "$select" in options else [f.name for f in entity_set.fields]
        fields = {each.name: each for each in entity_set.fields}

        def entry(row, only=names):
            blank = {"ODQ_CHANGEMODE": "", "ODQ_ENTITYCNTR": "0", "IUUC_OPERATION": ""}
            values = {
                name: spelt((blank | row).get(name), fields[name], v4) for name in names if name in only
            }
            return values if v4 else {"__metadata": {"type": f"S.{entity_set.name}"}, **values}

        if not token:
            rows = [row for row in reversed(entity_set.rows.values()) if passes(row)]
            if "$orderby" in options:
                rows.sort(key=lambda row: [row[name] for name in options["$orderby"].split(",")])
            return [entry(row) for row in rows[: int(options.get("$top", len(rows)))]]
        if token not in entity_set.tokens:
            raise refusal(f"Delta token {token} is not valid", "RSODP_ODATA/010")
        events = entity_set.events[entity_set.tokens[token][0] :]
        if entity_set.is_queue:
            return [entry(row) for row in events if row["ODQ_CHANGEMODE"] == "D" or passes(row)]
        entries = []
        for key, changed in dict(events).items():
            if key in entity_set.rows and passes(entity_set.rows[key]):
                entries.append(
                    entry(
                        entity_set.rows[key], changed if entity_set.sends_only_changes and changed else names
                    )
                )
            else:
                entries.append(self._tombstone(entity_set, key, v4))
        return entries

    def _tombstone(self, entity_set, key, v4):
        parts = [
            quote("'" + v.replace("'", "''") + "'", safe="'") if isinstance(v, str) else str(v) for v in key
        ]
        inside = (
            parts[0] if len(key) == 1 else ",".join(map("=".join, zip(entity_set.key, parts, strict=True)))
        )
        address = self._inner(f"{entity_set.path}({inside})")
        if v4:
            return {"@removed": {"reason": "deleted"}, "@id": address}
        return {"__metadata": {"uri": address, "deleted": True}}
