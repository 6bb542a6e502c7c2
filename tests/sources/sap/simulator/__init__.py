"""A stand-in for an ABAP system: function modules over SQLite, served as SOAP RFC or as a `pyrfc` client.

with SapSystem() as sap:
    sap.create("MARA", "MANDT CLNT 3 key, MATNR CHAR 18 key, ERSDA DATS")
    sap.insert("MARA", MATNR="A1", ERSDA="20250301")
    sources = {"ecc": sap.source}
"""

from tests.sources.sap.simulator.database import Dump, Raise
from tests.sources.sap.simulator.system import SapSystem

__all__ = ["Dump", "Raise", "SapSystem"]
