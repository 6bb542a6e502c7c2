"""What a service's `$metadata` says about its entity sets."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import pyarrow as pa

from lakemark.errors import SourceError
from lakemark.frozen import frozen
from lakemark.selection.relations import Column
from lakemark.sources.json_text import MAX_NESTING
from lakemark.sources.sap.odata.gateway import Gateway, not_odata

CHANGE_MODE, COUNTER, SLT_OPERATION = "ODQ_CHANGEMODE", "ODQ_ENTITYCNTR", "IUUC_OPERATION"

_SAP = "{http://www.sap.com/Protocols/SAPData}"
_PROVIDER = re.compile(r"(?:Entity|Facts|Attr|Texts?)Of(.+)")
#: In all sets of a service. Complex types that each hold the next one twice would never end.
_MAX_PROPERTIES = 200_000
_TYPES = {
    "Boolean": pa.bool_(),
    "SByte": pa.int8(),
    "Byte": pa.int16(),
    "Int16": pa.int16(),
    "Int32": pa.int32(),
    "Int64": pa.int64(),
    "Single": pa.float32(),
    "Double": pa.float64(),
    "Binary": pa.binary(),
    "Date": pa.date32(),
    "DateTime": pa.timestamp("us"),
    "DateTimeOffset": pa.timestamp("us", "UTC"),
}


@frozen
class Property:
    #: Members of a complex value are named `Address/City`, as in `$filter`.
    column: Column
    #: The type's name without `Edm.`.
    edm: str
    filterable: bool = True
    sortable: bool = True

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def path(self) -> list[str]:
        return self.name.split("/")


@frozen
class EntitySet:
    service: str
    name: str
    v4: bool
    properties: dict[str, Property]
    key: tuple[str, ...]
    label: str = ""
    #: Takes `$top`.
    pageable: bool = True
    #: The set that lists this one's delta tokens.
    delta_links: str | None = None

    @property
    def path(self) -> str:
        return f"{self.service}/{self.name}"

    @property
    def provider(self) -> str | None:
        """The table, extractor or view behind a set that SAP generated for an ODP provider."""
        return found[1] if (found := _PROVIDER.fullmatch(self.name)) else None

    @property
    def is_queue(self) -> bool:
        """Changes come as records in the order of events, and not as the present state of entities."""
        return CHANGE_MODE in self.properties or SLT_OPERATION in self.properties


def entity_sets(gateway: Gateway, service: str) -> dict[str, EntitySet]:
    """The sets that hold data, by name."""
    reply = gateway.get(f"{service}/$metadata", accept="application/xml")
    if (root := reply.xml()) is None or not root.tag.endswith("}Edmx"):
        raise not_odata(reply)
    return _Document(root, service).sets()


class _Document:
    def __init__(self, root: Element, service: str) -> None:
        self.root, self.service = root, service
        self.expanded = 0
        self.v4 = root.get("Version", "").startswith("4")
        self.types = {
            f"{prefix}.{element.get('Name')}": element
            for schema in root.iterfind(".//{*}Schema")
            for prefix in filter(None, (schema.get("Namespace"), schema.get("Alias")))
            for element in schema
            if element.tag.endswith(("}EntityType", "}ComplexType", "}TypeDefinition"))
        }
        self.annotations: dict[str, list[Element]] = {}
        for group in root.iterfind(".//{*}Annotations"):
            self.annotations.setdefault(group.get("Target", "").rpartition(".")[2], []).extend(group)

    def sets(self) -> dict[str, EntitySet]:
        sets = [
            self._set(element, container.get("Name", ""))
            for container in self.root.iterfind(".//{*}EntityContainer")
            for element in container.iterfind("{*}EntitySet")
        ]
        # SAP shortens long names, so the lists of tokens are known by their key.
        token_lists = [each.name for each in sets if each.key == ("DeltaToken",)]
        data = [each for each in sets if each.name not in token_lists]
        queues = sum(each.is_queue for each in data)

        def token_list(entity_set: EntitySet) -> str | None:
            named = [name for name in token_lists if name.endswith(f"Of{entity_set.name}")]
            return next(iter(named or (token_lists if queues == 1 and entity_set.is_queue else [])), None)

        return {each.name: replace(each, delta_links=token_list(each)) for each in data}

    def _set(self, element: Element, container: str) -> EntitySet:
        name, type_name = element.get("Name", ""), element.get("EntityType", "")
        terms = self._terms(element, f"{container}/{name}")
        unfilterable = _paths(terms.get("FilterRestrictions"), "NonFilterableProperties")
        unsortable = _paths(terms.get("SortRestrictions"), "NonSortableProperties")
        properties = {
            each.name: replace(
                each,
                filterable=each.filterable and each.name not in unfilterable,
                sortable=each.sortable and each.name not in unsortable,
            )
            for each in self._properties(type_name)
        }
        lineage = self._lineage(type_name)
        return EntitySet(
            self.service,
            name,
            self.v4,
            properties,
            key=tuple(ref.get("Name", "") for each in lineage for ref in each.iterfind("{*}Key/*")),
            label=element.get(f"{_SAP}label") or (lineage[-1].get(f"{_SAP}label", "") if lineage else ""),
            pageable="false" not in (element.get(f"{_SAP}pageable"), element.get(f"{_SAP}topable")),
        )

    def _lineage(self, type_name: str) -> list[Element]:
        """A type after its base types."""
        lineage: list[Element] = []
        while (element := self.types.get(type_name)) is not None and element not in lineage:
            lineage.insert(0, element)
            type_name = element.get("BaseType", "")
        return lineage

    def _properties(
        self, type_name: str, prefix: str = "", outer: tuple[str, ...] = ()
    ) -> Iterator[Property]:
        for owner in self._lineage(type_name):
            for element in owner.iterfind("{*}Property"):
                self.expanded += 1
                if self.expanded > _MAX_PROPERTIES or len(outer) > MAX_NESTING:
                    raise SourceError(
                        f"The types of {self.service} have more than {_MAX_PROPERTIES:,} properties, "
                        f"or more than {MAX_NESTING} levels.",
                        "Have the entity set published in a service of its own.",
                    )
                name, declared = prefix + element.get("Name", ""), element.get("Type", "")
                nested = self.types.get(declared)
                if nested is not None and nested.tag.endswith("}ComplexType") and declared not in outer:
                    yield from self._properties(declared, f"{name}/", (*outer, declared))
                elif declared != "Edm.Stream":
                    terms = self._terms(element, f"{owner.get('Name')}/{element.get('Name')}")
                    facets = {**(nested.attrib if nested is not None else {}), **element.attrib}
                    yield _property(name, facets, terms)

    def _terms(self, element: Element, target: str) -> dict[str, Element]:
        """V4 annotations by the term's last name, since documents choose their own aliases."""
        found = [*element.iterfind("{*}Annotation"), *self.annotations.get(target, [])]
        return {each.get("Term", "").rpartition(".")[2]: each for each in found}


def _paths(annotation: Element | None, member: str) -> set[str | None]:
    query = f".//{{*}}PropertyValue[@Property='{member}']//{{*}}PropertyPath"
    return set() if annotation is None else {path.text for path in annotation.iterfind(query)}


def _property(name: str, facets: dict[str, str], terms: dict[str, Element]) -> Property:
    native = facets.get("UnderlyingType") or facets.get("Type", "")
    edm = native.removeprefix("Edm.")
    kind = _arrow_type(edm, facets)
    is_amount = (
        f"{_SAP}unit" in facets
        or facets.get(f"{_SAP}aggregation-role") == "measure"
        or bool({"ISOCurrency", "Unit"} & terms.keys())
    )
    is_time = edm in ("Time", "TimeOfDay")
    length = facets.get("MaxLength", "")
    column = Column(
        name,
        kind,
        native,
        nullable=facets.get("Nullable") != "false" or "/" in name,
        length=6 if is_time else int(length) if length.isdecimal() else None,
        zero_padded=is_time,
        is_measure=is_amount and (pa.types.is_decimal(kind) or edm in ("Int32", "Int64", "Double")),
        label=terms["Label"].get("String", "") if "Label" in terms else facets.get(f"{_SAP}label", ""),
    )
    primitive = native.startswith("Edm.")
    return Property(
        column,
        edm,
        filterable=primitive and facets.get(f"{_SAP}filterable") != "false",
        sortable=primitive and facets.get(f"{_SAP}sortable") != "false",
    )


def _arrow_type(edm: str, facets: dict[str, str]) -> pa.DataType:
    if edm == "DateTime" and facets.get(f"{_SAP}display-format") == "Date":
        return pa.date32()
    if edm != "Decimal":
        return _TYPES.get(edm, pa.string())
    precision, scale = facets.get("Precision", ""), facets.get("Scale", "0")
    if not precision.isdecimal() or not 0 < (digits := int(precision)) <= 38:
        return pa.string()
    if scale.isdecimal():
        return pa.decimal128(max(digits, int(scale)), int(scale)) if int(scale) <= 38 else pa.string()
    # An amount has as many decimals as its currency: leave room on both sides of the point.
    if scale.lower() == "variable" and digits <= 34:
        return pa.decimal128(min(2 * digits, 38), min(digits, 38 - digits))
    return pa.string()
