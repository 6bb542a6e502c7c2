"""BW on top of the simulated system: its directories, requests and InfoCubes."""

import operator
from decimal import Decimal
from itertools import count

from tests.sources.sap.simulator.database import Field, Raise

GREEN, YELLOW = "@08@", "@09@"
_TESTS = {"EQ": operator.eq, "LT": operator.lt, "LE": operator.le, "GT": operator.gt, "GE": operator.ge}
_TECHNICAL_KEY = "REQTSN NUMC 23 key, DATAPAKID NUMC 6 key, RECORD INT4 key"
_CLASSIC_KEY = "REQUEST CHAR 30 key, DATAPAKID NUMC 6 key, RECORD INT4 key"
_DIRECTORIES = {
    "RSOADSO": "ADSONM CHAR 30 key, OBJVERS CHAR 1 key, ACTIVATE_DATA CHAR 1, WRITE_CHANGELOG CHAR 1, "
    "CUBEDELTAONLY CHAR 1, DIRECT_UPDATE CHAR 1",
    "RSPMREQUEST": "REQUEST_TSN NUMC 23 key, STORAGE CHAR 2 key, TLOGO CHAR 4, DATATARGET CHAR 45, "
    "REQUEST_STATUS CHAR 2, RECORDS INT4",
    "RSDODSO": "ODSOBJECT CHAR 30 key, OBJVERS CHAR 1 key, ODSOTYPE CHAR 1",
    "RSTSODS": "ODSNAME CHAR 30 key, VERSION NUMC 3 key, ODSNAME_TECH CHAR 30, USERAPP CHAR 10",
    "RSODSACTREQ": "ODSOBJECT CHAR 30 key, REQUEST CHAR 30 key, OPERATION CHAR 1 key, ACTREQUEST CHAR 30, "
    "STATUS CHAR 1, TIMESTAMP DEC 15",
    "RSSTATMANPART": "RNR CHAR 30 key, DTA CHAR 45 key, STATUS CHAR 4, INSERT_RECS INT4, "
    "TIMESTAMP_ANF DEC 15",
    "RSDCUBE": "INFOCUBE CHAR 30 key, OBJVERS CHAR 1 key",
    "RSDCUBET": "LANGU LANG key, INFOCUBE CHAR 30 key, OBJVERS CHAR 1 key, TXTLG CHAR 60",
    "RSDCUBEIOBJ": "INFOCUBE CHAR 30 key, OBJVERS CHAR 1 key, POSIT NUMC 4 key, IOBJNM CHAR 30",
}


def _without_key(fields):
    return fields.replace(" key", "")


class Warehouse:
    def __init__(self, sap):
        self.sap = sap
        self.facts = {}
        self._info_objects = {}
        self._numbers = count(1)
        for name, fields in _DIRECTORIES.items():
            sap.create(name, fields)
        sap.define("BAPI_IOBJ_GETDETAIL", "I INFOOBJECT, I VERSION, E DETAILS, E RETURN", self._details)
        sap.define(
            "RSDRI_INFOPROV_READ_RFC",
            "I I_INFOPROV, I I_RESULTTYPE, I I_MAXROWS, I I_USE_DB_AGGREGATION, I I_ROLLUP_ONLY, "
            "I I_CURRENCY_CONVERSION, T I_T_SFC, T I_T_SFK, T I_T_RANGE, T E_T_RFCDATAV",
            self._read_cube,
        )

    def adso(self, name, fields, *flags):
        self.sap.insert("RSOADSO", ADSONM=name, OBJVERS="A", **dict.fromkeys(flags, "X"))
        for suffix in "13":
            self.sap.create(
                f"/BIC/A{name}{suffix}", f"{_TECHNICAL_KEY}, RECORDMODE CHAR 1, {_without_key(fields)}"
            )
        self.sap.create(f"/BIC/A{name}2", f"{fields}, RECORDMODE CHAR 1")

    def request(self, name, storage, records, status="GG"):
        """A load (AQ) or an activation (CL) of an advanced DataStore object. Gives its number."""
        tsn = f"20250101120000{next(self._numbers):06}000"
        for place in ("CL", "AT") if storage == "CL" else (storage,):
            self.sap.insert(
                "RSPMREQUEST",
                REQUEST_TSN=tsn,
                STORAGE=place,
                TLOGO="ADSO",
                DATATARGET=name,
                REQUEST_STATUS=status,
                RECORDS=len(records),
            )
        self._log(f"/BIC/A{name}{3 if storage == 'CL' else 1}", {"REQTSN": tsn}, records)
        if storage == "CL":
            self._apply(f"/BIC/A{name}2", records)
        return tsn

    def classic(self, name, fields, write_optimised=False):
        self.sap.insert("RSDODSO", ODSOBJECT=name, OBJVERS="A", ODSOTYPE="W" * write_optimised)
        log = f"{_CLASSIC_KEY}, RECORDMODE CHAR 1, {_without_key(fields)}"
        self.sap.create(f"/BIC/A{name}00", log if write_optimised else f"{fields}, RECORDMODE CHAR 1")
        self.sap.create("/BIC/B0000123000", log)
        for alias, table in ((f"8{name}_2_BA", "/BIC/B0000999000"), (f"8{name}_BA", "/BIC/B0000123000")):
            self.sap.insert("RSTSODS", ODSNAME=alias, ODSNAME_TECH=table, USERAPP="CHANGELOG")

    def classic_activation(self, name, records, status="0"):
        request, stamp = self._classic_name("ODSR")
        self.sap.insert(
            "RSODSACTREQ",
            ODSOBJECT=name,
            REQUEST=f"L{request}",
            OPERATION="A",
            ACTREQUEST=request,
            STATUS=status,
            TIMESTAMP=stamp,
        )
        self._log("/BIC/B0000123000", {"REQUEST": request}, records)
        self._apply(f"/BIC/A{name}00", records)

    def classic_load(self, name, records, status=GREEN):
        """A request of an InfoCube or a write-optimised DataStore object. Gives its name."""
        request, stamp = self._classic_name("DTPR")
        self.sap.insert(
            "RSSTATMANPART",
            RNR=request,
            DTA=name,
            STATUS=status,
            INSERT_RECS=len(records),
            TIMESTAMP_ANF=stamp,
        )
        if name in self.facts:
            self.facts[name] += [record | {"0REQUID": request} for record in records]
        else:
            self._log(f"/BIC/A{name}00", {"REQUEST": request}, records)
        return request

    def cube(self, name, fields):
        """Fields marked `key` are characteristics."""
        self.facts[name] = []
        self.sap.insert("RSDCUBE", INFOCUBE=name, OBJVERS="A")
        self.sap.insert("RSDCUBET", LANGU="E", INFOCUBE=name, OBJVERS="A", TXTLG="Sales overview")
        for position, field in enumerate(map(Field.parse, f"0REQUID CHAR 30 key, {fields}".split(","))):
            self._info_objects[field.name] = field
            self.sap.insert(
                "RSDCUBEIOBJ", INFOCUBE=name, OBJVERS="A", POSIT=f"{position:04}", IOBJNM=field.name
            )

    def compress(self, name):
        self.facts[name] = [fact | {"0REQUID": ""} for fact in self.facts[name]]

    def _classic_name(self, prefix):
        """Names that do not sort in the order of time."""
        number = next(self._numbers)
        return f"{prefix}_{999 - number}", 20250101120000 + number

    def _log(self, table, request, records):
        self.sap.insert(
            table,
            *(
                request | {"DATAPAKID": "000001", "RECORD": at} | record
                for at, record in enumerate(records, 1)
            ),
        )

    def _apply(self, table, records):
        key = [field.name for field in self.sap.tables[table].values() if field.key]
        for record in records:
            if record.get("RECORDMODE") in ("R", "D"):
                self.sap.delete(table, " AND ".join(f"\"{name}\" = '{record[name]}'" for name in key))
            elif record.get("RECORDMODE") != "X":
                self.sap.insert(table, record)

    def _details(self, INFOOBJECT, VERSION):
        field = self._info_objects[INFOOBJECT]
        details = {
            "TYPE": "CHA" if field.key else "KYF",
            "DATATP": field.type,
            "INTLEN": f"{field.length:06}",
            "TEXTLONG": field.name.title(),
        }
        return {"DETAILS": details, "RETURN": {"TYPE": ""}}

    def _read_cube(self, I_INFOPROV, I_T_SFC=(), I_T_SFK=(), I_T_RANGE=(), I_MAXROWS=0, **_):
        if I_INFOPROV not in self.facts:
            raise Raise("ILLEGAL_INPUT")
        characteristics, figures = [row["CHANM"] for row in I_T_SFC], [row["KYFNM"] for row in I_T_SFK]
        totals = {}
        for fact in self.facts[I_INFOPROV]:
            if _selects(I_T_RANGE, fact):
                totals.setdefault(tuple(fact[name] for name in characteristics), []).append(fact)
        cells = []
        in_no_order = sorted(totals.values(), key=lambda facts: str(facts[0])[::-1])
        for number, facts in enumerate(in_no_order[: int(I_MAXROWS) or None], 1):
            cells += [
                {"ID": number, "IOBJNM": name, "VALUE": facts[0][name], "UNIT": ""}
                for name in characteristics
            ]
            for name in figures:
                total = sum(Decimal(fact[name]) for fact in facts)
                unit = facts[0].get(self._info_objects[name].currency, "")
                cells.append(
                    {
                        "ID": number,
                        "IOBJNM": name,
                        "VALUE": f"{abs(total):>20}{'-' * (total < 0)}",
                        "UNIT": unit,
                    }
                )
        return {"E_T_RFCDATAV": cells}


def _selects(ranges, fact):
    hits = {}
    for row in ranges:
        hits.setdefault((row["CHANM"], row["SIGN"]), []).append(
            _TESTS[row["COMPOP"]](fact[row["CHANM"]], row["LOW"])
        )
    return all(any(found) == (sign == "I") for (_, sign), found in hits.items())
