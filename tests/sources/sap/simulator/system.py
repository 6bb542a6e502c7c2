"""The system: its function modules, and the two ways of calling them."""

import base64
import threading
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from types import SimpleNamespace
from xml.etree.ElementTree import fromstring
from xml.sax.saxutils import escape

from tests.sources.loopback import Answer, Loopback
from tests.sources.sap.simulator.database import Database, Dump, Raise
from tests.sources.sap.simulator.olap import Olap
from tests.sources.sap.simulator.read_table import read_table

_CLASSIC = "I QUERY_TABLE, I DELIMITER, I NO_DATA, I ROWSKIPS, I ROWCOUNT, T OPTIONS, T FIELDS, T DATA"
_MODERN = f"{_CLASSIC}, I GET_SORTED, I USE_ET_DATA_4_RETURN, E ET_DATA"
_FUNCTIONS = "urn:sap-com:document:sap:rfc:functions"


class SapSystem(Database):
    """A `modern` system has GET_SORTED and ET_DATA."""

    user = "LAKEMARK"

    def __init__(self, modern=True, client="100", password="s3cr3t@/%pw"):
        super().__init__(client)
        self.modern, self.password = modern, password
        #: The order of rows when none is asked for.
        self.physical_order = "rowid * 7919 % 10007"
        self.fills_data = True
        #: Tables and function modules that the user may not use.
        self.forbidden = set()
        #: Each call as (function, parameters).
        self.calls = []
        self.failed_logons = 0
        #: Runs before each call, with its function and parameters.
        self.before_call = lambda function, parameters: None
        self.load = SimpleNamespace(cpu=10, free_memory=50, free_processes=5)
        self.utc_offset = timedelta(hours=1)
        self.modules = {}
        self.http = Loopback(self._serve)
        self.olap = Olap(self)
        self._session = threading.local()
        self._define_basis()

    def __enter__(self):
        self.http.__enter__()
        return self

    def __exit__(self, *_):
        self.http.__exit__()
        self._sqlite.close()

    @property
    def source(self):
        """The entry under `sources`, for SOAP."""
        return {
            "type": "sap",
            "url": self.http.url,
            "client": self.client,
            "user": self.user,
            "password": self.password,
        }

    @property
    def now(self):
        return (datetime.now(UTC) + self.utc_offset).replace(tzinfo=None)

    @property
    def session(self):
        """The state of the connection that is calling. A SOAP call starts with none."""
        return self._session.state

    def reads(self, table):
        return [
            given
            for function, given in self.calls
            if function == "RFC_READ_TABLE" and given["QUERY_TABLE"] == table
        ]

    def conditions(self, table):
        return [" ".join(row["TEXT"] for row in given["OPTIONS"]) for given in self.reads(table)]

    def define(self, function, interface, body):
        """`interface` lists `CLASS NAME [TYPE[-FIELD] [LETTER]]`, as in `I MAX BAPIX-ROWS I, T LIST ZROW`."""
        self.modules[function] = [[*text.split(), "", ""][:4] for text in interface.split(",")], body

    def call(self, function, parameters, session):
        self.calls.append((function, parameters))
        self.before_call(function, parameters)
        if function not in self.modules:
            raise Dump("CALL_FUNCTION_NOT_FOUND")
        if function in self.forbidden:
            raise Dump("RFC_NO_AUTHORITY")
        interface, body = self.modules[function]
        if not parameters.keys() <= {name for kind, name, *_ in interface if kind != "E"}:
            raise Dump("CALL_FUNCTION_PARM_UNKNOWN")
        self._session.state = session
        return body(**{name: value for name, value in parameters.items() if value not in ("", [])})

    def _define_basis(self):
        self.create("TCURX", "CURRKEY CUKY key, CURRDEC INT1")
        self.insert("TCURX", {"CURRKEY": "JPY", "CURRDEC": 0}, {"CURRKEY": "KWD", "CURRDEC": 3})
        self.define("RFC_READ_TABLE", _MODERN if self.modern else _CLASSIC, partial(read_table, self))
        self.define("DDIF_FIELDINFO_GET", "I TABNAME, I LANGU, T DFIES_TAB", self._field_info)
        self.define("RFC_GET_FUNCTION_INTERFACE", "I FUNCNAME, T PARAMS", self._interface)
        self.define(
            "RFC_SYSTEM_INFO",
            "E RFCSI_EXPORT",
            lambda: {"RFCSI_EXPORT": {"RFCTZONE": f"{self.utc_offset.total_seconds():6.0f}", "RFCDAYST": ""}},
        )
        self.define(
            "BDL_GET_CENTRAL_TIMESTAMP",
            "E TAG, E UHRZEIT",
            lambda: {"TAG": self.now.date(), "UHRZEIT": self.now.time().replace(microsecond=0)},
        )
        self.define("TH_WPINFO", "T WPLIST", self._work_processes)
        self.define(
            "GET_CPU_ALL",
            "T TF_CPU_ALL",
            lambda: {"TF_CPU_ALL": [{"USR_TOTAL": self.load.cpu - 2, "SYS_TOTAL": 2}]},
        )
        self.define(
            "GET_MEM_ALL",
            "T TF_MEM_ALL",
            lambda: {"TF_MEM_ALL": [{"PHYS_MEM": 100, "FREE_MEM": self.load.free_memory}]},
        )

    def _work_processes(self):
        states = [("DIA", 4), ("BGD", 2), *[("DIA", 2)] * self.load.free_processes]
        return {"WPLIST": [{"WP_TYP": kind, "WP_ISTATUS": state} for kind, state in states]}

    def _field_info(self, TABNAME, LANGU="E"):
        if TABNAME not in self.tables:
            raise Raise("NOT_FOUND")
        rows = [
            {
                "FIELDNAME": field.name,
                "POSITION": f"{position:04}",
                "KEYFLAG": "X" * field.key,
                "DATATYPE": field.type,
                "INTTYPE": field.letter,
                "LENG": f"{field.length:06}",
                "DECIMALS": f"{field.decimals:06}",
                "DOMNAME": field.domain,
                "CONVEXIT": field.exit,
                "REFTABLE": field.currency.partition("-")[0],
                "REFFIELD": field.currency.partition("-")[2],
                "FIELDTEXT": f"Label of {field.name}",
            }
            for position, field in enumerate(self.tables[TABNAME].values(), 1)
        ]
        return {"DFIES_TAB": rows}

    def _interface(self, FUNCNAME):
        if FUNCNAME not in self.modules:
            raise Raise("FU_NOT_FOUND")
        rows = [
            {
                "PARAMCLASS": kind,
                "PARAMETER": name,
                "TABNAME": typed.partition("-")[0],
                "FIELDNAME": typed.partition("-")[2],
                "EXID": letter,
            }
            for kind, name, typed, letter in self.modules[FUNCNAME][0]
        ]
        return {"PARAMS": rows}

    def _serve(self, call):
        logon = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        if (
            call.headers.get("Authorization") != f"Basic {logon}"
            or call.query.get("sap-client", self.client) != self.client
        ):
            self.failed_logons += 1
            return Answer(401, b"<html>Logon failed</html>")
        request = fromstring(call.body).find("{*}Body/*")
        if call.path == "/sap/bw/xml/soap/xmla":
            return _envelope(200, self.olap.xmla(request))
        if call.path != "/sap/bc/soap/rfc" or not request.tag.startswith(f"{{{_FUNCTIONS}}}"):
            return Answer(404, b"<html>Service cannot be reached</html>")
        tag = request.tag.partition("}")[2]
        function, given = tag.replace("_-", "/"), _from_xml(request) or {}
        try:
            reply = self.call(function, given, {})
        except Raise as error:
            return _fault(
                error,
                f'<rfc:{tag}.Exception xmlns:rfc="{_FUNCTIONS}">'
                f"<Name>{error}</Name><Text></Text></rfc:{tag}.Exception>",
            )
        except Dump as error:
            return _fault(
                "Internal Server Error",
                f'<rfc:Error xmlns:rfc="{_FUNCTIONS}"><type>{error}</type>'
                "<message>Runtime error</message></rfc:Error>",
            )
        unnamed = {name for kind, name, *_ in self.modules[function][0] if kind == "T"} - given.keys()
        body = _to_xml({name: value for name, value in reply.items() if name not in unnamed})
        return _envelope(200, f'<urn:{tag}.Response xmlns:urn="{_FUNCTIONS}">{body}</urn:{tag}.Response>')

    def pyrfc(self):
        """A module to put into `sys.modules["pyrfc"]`. Its `logons` are the parameters of each connection."""
        sap, logons = self, []

        class RFCError(Exception):
            def __init__(self, message, key=""):
                self.message, self.key = message, key

        names = ("LogonError", "CommunicationError", "ABAPApplicationError", "ABAPRuntimeError")
        module = SimpleNamespace(logons=logons, **{name: type(name, (RFCError,), {}) for name in names})

        class Connection:
            def __init__(self, **logon):
                logons.append(logon)
                self.session = {}
                if (logon.get("user"), logon.get("passwd")) != (sap.user, sap.password):
                    sap.failed_logons += 1
                    raise module.LogonError("Name or password is incorrect (repeat logon)")

            def call(self, function, **parameters):
                if self.session is None:
                    raise module.CommunicationError("Connection closed")
                try:
                    return _native(sap.call(function, parameters, self.session))
                except Raise as error:
                    raise module.ABAPApplicationError("", str(error)) from None
                except Dump as error:
                    self.close()
                    raise module.ABAPRuntimeError("Runtime error", str(error)) from None

            def close(self):
                self.session = None

        module.Connection = Connection
        return module


def _native(value):
    match value:
        case dict():
            return {name: _native(part) for name, part in value.items()}
        case list():
            return [_native(row) for row in value]
        case date() | time():
            return value.isoformat().replace("-", "").replace(":", "")
    return value


def _from_xml(element):
    if len(element) and element[0].tag == "item":
        return [_from_xml(row) for row in element]
    return {child.tag.replace("_-", "/"): _from_xml(child) for child in element} or element.text or ""


def _to_xml(value):
    match value:
        case dict():
            return "".join(
                "<{0}>{1}</{0}>".format(name.replace("/", "_-"), _to_xml(part))
                for name, part in value.items()
            )
        case list():
            return "".join(f"<item>{_to_xml(row)}</item>" for row in value)
        case bytes():
            return base64.b64encode(value).decode()
    return escape(str(value), {"'": "&#39;"})


def _fault(reason, detail):
    return _envelope(
        500,
        f"<SOAP-ENV:Fault><faultcode>SOAP-ENV:Client</faultcode><faultstring>{reason}</faultstring><detail>{detail}</detail></SOAP-ENV:Fault>",
    )


def _envelope(status, body):
    text = (
        '<?xml version="1.0" encoding="UTF-8"?>'
        '<SOAP-ENV:Envelope xmlns:SOAP-ENV="http://schemas.xmlsoap.org/soap/envelope/">'
        f"<SOAP-ENV:Body>{body}</SOAP-ENV:Body></SOAP-ENV:Envelope>"
    )
    return Answer(status, text.encode(), {"Content-Type": "text/xml; charset=utf-8"})
