"""BEx queries: the OLAP BAPIs, XMLA, and as much MDX as a flat extract needs."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from xml.sax.saxutils import escape

from tests.sources.sap.simulator.database import Raise

_NAME = r"\[(?:[^\]]|\]\])*\]"
_MEMBER = rf"{_NAME}\.{_NAME}"
_SET = re.compile(
    rf"EXCEPT\( ({_MEMBER})\.MEMBERS, \{{ (.*?) \}} \)|({_MEMBER})\.MEMBERS|\{{ ({_MEMBER}(?:, {_MEMBER})*) \}}"
)
_ASSIGNMENT = re.compile(rf"({_NAME}) (INCLUDING|EXCLUDING) (?:([<>]=?) )?({_MEMBER})(?::({_MEMBER}))? ?")
_STATEMENT = re.compile(
    rf"SELECT \{{ (.*?) \}} ON COLUMNS(?:, NON EMPTY (.*) ON ROWS)? FROM ({_NAME})(?: SAP VARIABLES (.*))?"
)


class MdxError(Exception):
    pass


@dataclass
class Query:
    characteristics: list
    measures: list
    facts: list
    #: The characteristic that each variable restricts.
    variables: dict = field(default_factory=dict)
    mandatory: tuple = ()
    #: Values that are posted, but missing from the master data.
    unlisted: tuple = ()
    #: A condition that keeps this many rows, and a measure shown as a share of the statement's total.
    top: int | None = None
    share: str | None = None


def _parts(unique_name):
    return [part[1:-1].replace("]]", "]") for part in re.findall(_NAME, unique_name)]


def _unique(*parts):
    return ".".join("[" + part.replace("]", "]]") + "]" for part in parts)


class Olap:
    def __init__(self, sap):
        self._sap = sap
        self.queries = {}
        self.statements = []
        self.most_cells = 1_000_000
        for table in ("CUBES", "DIMENSIONS", "LEVELS", "MEASURES", "VARIABLES", "MEMBERS"):
            sap.define(
                f"BAPI_MDPROVIDER_GET_{table}",
                f"I CUBE_NAM, I LVL_UNAM, I END_ROW, T {table}, E RETURN",
                partial(self._metadata, table),
            )
        sap.define("BAPI_MDDATASET_CREATE_OBJECT", "T COMMAND_TEXT, E DATASETID, E RETURN", self._create)
        for step in ("SELECT_DATA", "GET_AXIS_DATA", "GET_CELL_DATA", "DELETE_OBJECT"):
            sap.define(
                f"BAPI_MDDATASET_{step}",
                "I DATASETID, I AXIS, T MNDTRY_PRPTYS, T CELL_DATA, E RETURN",
                partial(self._step, step),
            )

    def _metadata(self, table, CUBE_NAM="", LVL_UNAM="", END_ROW=None):
        if table == "CUBES":
            return {
                table: [
                    {"CUBE_NAM": name, "DSCRPTN": f"Report on {name[-5:].lower()}"}
                    for name in ("$0CUBE", *self.queries)
                ]
            }
        query = self.queries[CUBE_NAM]
        if table == "MEMBERS":
            name = _parts(LVL_UNAM)[0]
            values = sorted({fact[name] for fact in query.facts} - set(query.unlisted))
            return {table: [{"MEM_UNAM": _unique(name, value)} for value in values[: int(END_ROW)]]}
        rows = {
            "DIMENSIONS": [
                {"DIM_UNAM": _unique(name), "DIM_CAP": name.title()}
                for name in (*query.characteristics, "Measures")
            ],
            "LEVELS": [
                {"HRY_UNAM": _unique(name), "LVL_UNAM": _unique(name, f"LEVEL0{level}"), "LVL_NUMBER": level}
                for name in query.characteristics
                for level in (1, 0)
            ],
            "MEASURES": [
                {"MES_UNAM": _unique("Measures", name), "MES_CAP": name.title(), "DATA_TYPE": "CURR"}
                for name in query.measures
            ],
            "VARIABLES": [
                {"VAR_NAM": _unique(name), "REF_DIM": _unique(of), "VAR_TYPE": "1"}
                for name, of in query.variables.items()
            ],
        }
        return {table: rows[table]}

    def _create(self, COMMAND_TEXT):
        self._sap.session["1"] = "".join(row["LINE"][:75].rstrip() for row in COMMAND_TEXT)
        return {"DATASETID": "1", "RETURN": {"TYPE": ""}}

    def _step(self, step, DATASETID, AXIS=None):
        session = self._sap.session
        if DATASETID not in session:
            raise Raise("INVALID_HANDLE")
        if step == "SELECT_DATA":
            try:
                session[DATASETID] = self._run(session[DATASETID])
            except MdxError as error:
                return {"RETURN": {"TYPE": "E", "ID": "BRAINOLAPAPI", "NUMBER": "011", "MESSAGE": str(error)}}
        tuples, cells = session.pop(DATASETID) if step == "DELETE_OBJECT" else session[DATASETID]
        return {
            "MNDTRY_PRPTYS": [
                {"TUPLE_ORDINAL": ordinal, "MEM_UNAM": unique, "MEM_CAP": caption}
                for ordinal, members in enumerate(tuples)
                for unique, caption in members
            ],
            "CELL_DATA": [
                {
                    "CELL_ORDINAL": ordinal,
                    "VALUE": "0" if value is None else f"{abs(value)}{'-' * (value < 0)}",
                    "CELL_STATUS": "N" * (value is None),
                }
                for ordinal, value in enumerate(cells)
            ],
        }

    def xmla(self, request):
        try:
            tuples, cells = self._run(request.findtext(".//{*}Statement"))
        except MdxError as error:
            return f"<SOAP-ENV:Fault><faultstring>{escape(str(error))}</faultstring></SOAP-ENV:Fault>"
        member = "<Member><UName>{}</UName><Caption>{}</Caption></Member>"
        rows = "".join(
            f"<Tuple>{''.join(member.format(*map(escape, each)) for each in row)}</Tuple>" for row in tuples
        )
        values = "".join(
            f'<Cell CellOrdinal="{at}"><Value>{value}</Value></Cell>'
            for at, value in enumerate(cells)
            if value is not None
        )
        return (
            '<ExecuteResponse xmlns="urn:schemas-microsoft-com:xml-analysis"><return>'
            '<root xmlns="urn:schemas-microsoft-com:xml-analysis:mddataset">'
            f'<Axes><Axis name="Axis1"><Tuples>{rows}</Tuples></Axis></Axes><CellData>{values}</CellData>'
            "</root></return></ExecuteResponse>"
        )

    def _run(self, statement):
        self.statements.append(statement)
        if not (parsed := _STATEMENT.fullmatch(statement)):
            raise MdxError("Invalid MDX command")
        query = self.queries[_parts(parsed[3])[0]]
        facts, drilldown = self._restricted(query, parsed[4] or ""), []
        if re.sub(r"CROSSJOIN\(|[ ,)]", "", _SET.sub("", parsed[2] or "")):
            raise MdxError("Invalid set")
        for excepted, exceptions, level, listed in _SET.findall(parsed[2] or ""):
            name, last, *_ = _parts(excepted or level or listed)
            if not listed and last != "LEVEL01":
                raise MdxError("This level holds the total")
            drilldown.append(name)
            facts = [
                fact
                for fact in facts
                if _unique(name, fact[name]) not in exceptions
                and (not listed or _unique(name, fact[name]) in listed)
            ]
        groups = {}
        for fact in facts:
            groups.setdefault(tuple(fact[name] for name in drilldown), []).append(fact)
        groups = dict(list(groups.items())[: query.top])
        total = sum(Decimal(fact.get(query.share, 0)) for fact in facts)
        measures = [_parts(each)[1] for each in re.findall(_MEMBER, parsed[1])]
        if len(groups) * len(measures) > self.most_cells:
            raise MdxError("The result has too many cells")
        tuples = [
            [(_unique(name, value), f"Text {value}") for name, value in zip(drilldown, key, strict=True)]
            for key in groups
        ]
        amounts = [
            [
                round(Decimal(fact[name]) / (total if name == query.share else 1), 6)
                for fact in group
                if name in fact
            ]
            for group in groups.values()
            for name in measures
        ]
        return tuples, [sum(each) if each else None for each in amounts]

    def _restricted(self, query, clause):
        if _ASSIGNMENT.sub("", clause):
            raise MdxError("Invalid SAP VARIABLES clause")
        given = {}
        for name, sign, operator, low, high in _ASSIGNMENT.findall(clause):
            given.setdefault(_parts(name)[0], []).append(
                (sign, operator, _parts(low)[1], _parts(high or low)[1])
            )
        if missing := set(query.mandatory) - given.keys():
            raise MdxError(f"Specify a value for variable {missing.pop()}")

        def takes(value, ranges):
            hits = {"INCLUDING": [], "EXCLUDING": []}
            for sign, operator, low, high in ranges:
                tests = {
                    "": low <= value <= high,
                    "<": value < low,
                    "<=": value <= low,
                    ">": value > low,
                    ">=": value >= low,
                }
                hits[sign].append(tests[operator])
            return any(hits["INCLUDING"] or [True]) and not any(hits["EXCLUDING"])

        return [
            fact
            for fact in query.facts
            if all(takes(fact[query.variables[name]], ranges) for name, ranges in given.items())
        ]
