"""Running an MDX statement: through the OLAP BAPIs over RFC, or through XMLA over HTTP."""

import logging
import re

from lakemark.errors import DataError, SourceError
from lakemark.frozen import frozen
from lakemark.sources.sap.rfc.connection import Connection, Values, check_return, records, result_of
from lakemark.sources.sap.system import System

log = logging.getLogger(__name__)

_LINE_LENGTH = 75
_XMLA = "urn:schemas-microsoft-com:xml-analysis"
_ERROR_CELL, _EMPTY_CELL = "E", "N"


@frozen
class Grid:
    """A result with measures on its columns."""

    #: For each row, the unique name and the caption of each of its members.
    rows: list[list[tuple[str, str]]]
    #: Unformatted values by ordinal, which counts along the rows. An empty cell is absent.
    cells: dict[int, str]


def bracketed(name: str) -> str:
    return "[" + name.replace("]", "]]") + "]"


def last_name(unique_name: str) -> str:
    """`4711` of `[0MATERIAL].[4711]`."""
    parts: list[str] = re.findall(r"\[((?:[^\]]|\]\])*)\]", unique_name)
    return parts[-1].replace("]]", "]") if parts else unique_name


def metadata(system: System, table: str, **restrictions: str | int) -> list[Values]:
    function = f"BAPI_MDPROVIDER_GET_{table}"
    reply = system.call(function, **restrictions, **{table: []})
    check_return(reply, function)
    return records(reply, table)


def released_queries(system: System) -> dict[str, str]:
    """The descriptions of queries released for external access, by `PROVIDER/QUERY`."""
    cubes = ((last_name(row["CUBE_NAM"]), row.get("DSCRPTN", "")) for row in metadata(system, "CUBES"))
    return {name: label for name, label in cubes if not name.startswith("$")}


def execute(system: System, statement: str) -> Grid:
    log.debug("%s", statement)
    with system.connection() as connection:
        # A data set lives in one connection's session, and SOAP RFC keeps no session.
        return _by_bapis(connection, statement) if system.config.rfc else _by_xmla(connection, statement)


def command_lines(statement: str) -> list[str]:
    """Each line keeps its leading blank, since SAP drops trailing ones when it joins them."""
    lines = [""]
    for word in re.findall(
        rf" ?(?:\[[^\]]{{0,{_LINE_LENGTH - 3}}}\]|[^ \[]{{1,{_LINE_LENGTH - 1}}}|.)", statement
    ):
        if len(lines[-1]) + len(word) > _LINE_LENGTH:
            lines.append("")
        lines[-1] += word
    return lines


def _by_bapis(connection: Connection, statement: str) -> Grid:
    def call(step: str, **parameters: object) -> Values:
        reply = connection.call(f"BAPI_MDDATASET_{step}", **parameters)
        check_return(reply, f"BAPI_MDDATASET_{step}")
        return reply

    def result(step: str, table: str, **parameters: object) -> list[Values]:
        return result_of(call(step, DATASETID=handle, **parameters), f"BAPI_MDDATASET_{step}", table)

    lines = [{"LINE": line} for line in command_lines(statement)]
    # After a failure the connection is closed, which frees the data set too.
    handle = call("CREATE_OBJECT", COMMAND_TEXT=lines)["DATASETID"]
    call("SELECT_DATA", DATASETID=handle)
    rows: dict[int, list[tuple[str, str]]] = {}
    if " ON ROWS" in statement:
        for member in result("GET_AXIS_DATA", "MNDTRY_PRPTYS", AXIS="001"):
            rows.setdefault(int(member["TUPLE_ORDINAL"]), []).append((member["MEM_UNAM"], member["MEM_CAP"]))
    cells = result("GET_CELL_DATA", "CELL_DATA")
    call("DELETE_OBJECT", DATASETID=handle)
    return Grid(
        [rows[ordinal] for ordinal in sorted(rows)],
        {
            int(cell["CELL_ORDINAL"]): "ERROR"
            if cell.get("CELL_STATUS") == _ERROR_CELL
            else str(cell["VALUE"])
            for cell in cells
            if cell.get("CELL_STATUS") != _EMPTY_CELL
        },
    )


def _by_xmla(connection: Connection, statement: str) -> Grid:
    from lakemark.sources.sap.rfc.soap import SoapConnection, to_xml

    assert isinstance(connection, SoapConnection)
    properties = {"Format": "Multidimensional", "AxisFormat": "TupleFormat", "Content": "Data"}
    request = to_xml({"Command": {"Statement": statement}, "Properties": {"PropertyList": properties}})
    answer = connection.exchange(
        "/sap/bw/xml/soap/xmla", f"{_XMLA}:Execute", "XMLA", f'<Execute xmlns="{_XMLA}">{request}</Execute>'
    )
    if errors := [error.get("Description", "") for error in answer.iterfind(".//{*}Messages/{*}Error")]:
        raise SourceError(f"SAP refused the query: {'; '.join(errors).rstrip('.')}.")
    if answer.find(".//{*}Axes") is None:
        raise DataError("SAP's XMLA reply holds no result, not even an empty one.")
    return Grid(
        [
            [(member.findtext("{*}UName", ""), member.findtext("{*}Caption", "")) for member in row]
            for row in answer.iterfind(".//{*}Axis[@name='Axis1']/{*}Tuples/{*}Tuple")
        ],
        {
            int(cell.attrib["CellOrdinal"]): "ERROR" if len(value) else value.text or ""
            for cell in answer.iterfind(".//{*}CellData/{*}Cell")
            if (value := cell.find("{*}Value")) is not None
        },
    )
