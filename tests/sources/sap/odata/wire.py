"""OData as the simulator writes and reads it: metadata, values and `$filter`."""

import operator
import re
from base64 import b64encode, urlsafe_b64encode
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from xml.sax.saxutils import quoteattr

from tests.sources.loopback import Answer

EPOCH = datetime(1970, 1, 1)
V2_TYPES = {"Date": "DateTime", "TimeOfDay": "Time"}


@dataclass
class Field:
    name: str
    #: As in V4, or `DateTime`.
    type: str = "String"
    facets: dict = field(default_factory=dict)
    nullable: bool = True
    filterable: bool = True


def amount(name, precision=15, scale=2):
    return Field(name, "Decimal", {"Precision": precision, "Scale": scale, "sap:aggregation-role": "measure"})


def refusal(text, code="/IWBEP/CM_MGW_RT/020", status=400):
    return Answer(status, {"error": {"code": code, "message": {"lang": "en", "value": text}}})


def metadata(sets, v4):
    types = container = annotations = ""
    for each in sets:
        types += _entity_type(each.name, each.declared_key, each.fields, v4)
        tracking = ' sap:change-tracking="true"' if each.tracks and not v4 else ""
        container += f'<EntitySet Name="{each.name}" EntityType="S.{each.name}"{tracking}/>'
        if each.is_queue:
            links = f"DeltaLinksOf{each.name}"
            types += _entity_type(
                links, ["DeltaToken"], [Field("DeltaToken"), Field("IsInitialLoad", "Boolean")], v4
            )
            container += f'<EntitySet Name="{links}" EntityType="S.{links}"/>'
        if v4:
            paths = "".join(f"<PropertyPath>{f.name}</PropertyPath>" for f in each.fields if not f.filterable)
            annotations += (
                f'<Annotations Target="S.C/{each.name}"><Annotation Term="Capabilities.FilterRestrictions">'
                f'<Record><PropertyValue Property="NonFilterableProperties"><Collection>{paths}</Collection>'
                "</PropertyValue></Record></Annotation></Annotations>"
            )
    oasis, microsoft = "http://docs.oasis-open.org/odata/ns", "http://schemas.microsoft.com/ado"
    edmx, edm = (
        (f"{oasis}/edmx", f"{oasis}/edm") if v4 else (f"{microsoft}/2007/06/edmx", f"{microsoft}/2008/09/edm")
    )
    return (
        f'<edmx:Edmx Version="{"4.0" if v4 else "1.0"}" xmlns:edmx="{edmx}" '
        f'xmlns:sap="http://www.sap.com/Protocols/SAPData"><edmx:DataServices>'
        f'<Schema Namespace="S" xmlns="{edm}">{types}<EntityContainer Name="C">{container}</EntityContainer>'
        f"{annotations}</Schema></edmx:DataServices></edmx:Edmx>"
    ).encode()


def _entity_type(name, key, fields, v4):
    refs = "".join(f'<PropertyRef Name="{part}"/>' for part in key)
    properties = ""
    for each in fields:
        facets = {"Name": each.name, "Type": f"Edm.{each.type if v4 else V2_TYPES.get(each.type, each.type)}"}
        if each.name in key or not each.nullable:
            facets["Nullable"] = "false"
        if not v4 and each.type == "Date":
            facets["sap:display-format"] = "Date"
        if not v4 and not each.filterable:
            facets["sap:filterable"] = "false"
        properties += (
            f"<Property {' '.join(f'{k}={quoteattr(str(v))}' for k, v in (facets | each.facets).items())}/>"
        )
    return f'<EntityType Name="{name}"><Key>{refs}</Key>{properties}</EntityType>'


def spelt(value, field, v4):
    """For JSON. Text passes as it is, so that tests can send what no type holds."""
    match value:
        case bytes():
            return urlsafe_b64encode(value).decode().rstrip("=") if v4 else b64encode(value).decode()
        case datetime() if v4:
            return value.isoformat().replace("+00:00", "Z")
        case date() | time() if v4:
            return value.isoformat()
        case time():
            return value.strftime("PT%HH%MM%SS")
        case date():
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            ticks = (moment.replace(tzinfo=None) - EPOCH) // timedelta(milliseconds=1)
            return f"/Date({ticks}{'+0000' if moment.tzinfo else ''})/"
        case Decimal():
            return f"{value:f}"
        case int() | float() if field.type == "Int64" or (field.type == "Double" and not v4):
            return str(value)
    return value


_TOKEN = re.compile(r"\w*'(?:[^']|'')*'|[(),]|[^\s(),]+")
_TEXT_TESTS = {"startswith": str.startswith, "endswith": str.endswith}
_LITERALS = {
    # type: the V2 spelling, the V4 spelling, and the value of either
    "String": (r"'(.*)'", r"'(.*)'", lambda text: text.replace("''", "'")),
    "Int32": (r"(-?\d+)", r"(-?\d+)", int),
    "Int64": (r"(-?\d+)L", r"(-?\d+)", int),
    "Decimal": (r"(-?[\d.]+)M", r"(-?[\d.]+)", Decimal),
    "Double": (r"(-?[\d.]+)d", r"(-?[\d.]+)", float),
    "Boolean": ("(true|false)", "(true|false)", lambda text: text == "true"),
    "Binary": (r"binary'(\w*)'", "$^", bytes.fromhex),
    "Guid": (r"guid'([-\w]{36})'", r"([-\w]{36})", str),
    "Date": (r"datetime'(.{10})T00:00:00'", r"(.{10})", date.fromisoformat),
    "TimeOfDay": (
        r"time'PT(\d\dH\d\dM\d\d)S'",
        r"([\d:]{8})",
        lambda t: time.fromisoformat(re.sub("[HM]", ":", t)),
    ),
    "DateTime": (r"datetime'([-\dT:.]+)'", "$^", datetime.fromisoformat),
    "DateTimeOffset": (
        r"datetimeoffset'(.+)Z'",
        r"(.+)Z",
        lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC),
    ),
}


class FilterParser:
    """Takes what Gateway takes: no `not`, no `in`, and literals of exactly the property's type."""

    def __init__(self, text, entity_set, v4):
        self.tokens, self.set, self.v4 = _TOKEN.findall(text), entity_set, v4
        self.names = []
        self.test = self._either() if text else lambda row: True
        if self.tokens:
            raise refusal(f"Invalid token '{self.tokens[0]}'")

    def _take(self, token):
        return self.tokens[:1] == [token] and self.tokens.pop(0)

    def _either(self):
        first, terms = len(self.names), [self._both()]
        while self._take("or"):
            terms.append(self._both())
        if self.set.is_queue and len(terms) > 1 and len(set(self.names[first:])) > 1:
            raise refusal("The filter cannot be converted to select options")
        return lambda row: any(term(row) for term in terms)

    def _both(self):
        terms = [self._term()]
        while self._take("and"):
            terms.append(self._term())
        return lambda row: all(term(row) for term in terms)

    def _term(self):
        if self._take("("):
            inner = self._either()
            self._take(")")
            return inner
        tests = {**_TEXT_TESTS, "contains" if self.v4 else "substringof": str.__contains__}
        if self.tokens[0] in tests:
            (function, _, name, _, text, _), self.tokens = self.tokens[:6], self.tokens[6:]
            name, text = (text, name) if function == "substringof" else (name, text)
            wanted = self._value(name, text)
            return lambda row: row.get(name) is not None and tests[function](row[name], wanted)
        (name, word, text), self.tokens = self.tokens[:3], self.tokens[3:]
        wanted, compare = self._value(name, text), getattr(operator, word)
        if word in ("eq", "ne"):
            return lambda row: compare(row.get(name), wanted)
        return lambda row: row.get(name) is not None and compare(row[name], wanted)

    def _value(self, name, text):
        field = next((each for each in self.set.fields if each.name == name), None)
        if field is None or not field.filterable:
            raise refusal(f"Property {name} is not filterable")
        self.names.append(name)
        if text == "null" and field.nullable and name not in self.set.key:
            return None
        *spellings, value = _LITERALS[field.type]
        if not (found := re.fullmatch(spellings[self.v4], text, re.DOTALL)):
            raise refusal(f"Invalid parametertype used with {name}")
        return value(found[1])
