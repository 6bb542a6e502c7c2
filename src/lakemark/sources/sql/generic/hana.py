"""SAP HANA 2.0 and HANA Cloud."""

from datetime import date, datetime

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import Value
from lakemark.sources.sql.dialect import in_utc
from lakemark.sources.sql.generic.vendor import Vendor

_SAP_DATE_LENGTH = 8


class Hana(Vendor):
    extra = "hana"
    default_driver = "hdbcli"
    has_row_values = True
    settings = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",)
    begin = ("SET TRANSACTION READ ONLY",)
    clock = "SELECT CURRENT_TIMESTAMP, CURRENT_UTCTIMESTAMP FROM DUMMY"
    open_transactions = (
        "SELECT TO_VARCHAR(UPDATE_TRANSACTION_ID) FROM SYS.M_TRANSACTIONS"
        " WHERE TRANSACTION_STATUS <> 'INACTIVE' AND UPDATE_TRANSACTION_ID > 0",
    )

    @staticmethod
    def comes_as_text(column: Column) -> bool:
        return column.native_type == "TIMESTAMP"

    def output(self, column: Column) -> str:
        if self.comes_as_text(column):
            # The driver would drop the seventh digit. As text, one that is not zero is noticed.
            return f"TO_VARCHAR({self.reference(column)}, 'YYYY-MM-DD HH24:MI:SS.FF7')"
        return super().output(column)

    def as_text(self, column: Column) -> str:
        return f"TO_NVARCHAR({self.reference(column)})"

    def vendor_operand(self, column: Column, value: Value) -> str:
        if isinstance(value, date) and pa.types.is_string(column.type) and column.length == _SAP_DATE_LENGTH:
            # Against a DATE every value would be converted, and 00000000 is none.
            return self.text(value.isoformat()[:10].replace("-", ""))
        return super().vendor_operand(column, value)

    def text(self, value: str) -> str:
        return ("" if value.isascii() else "N") + super().text(value)

    def timestamp(self, value: datetime) -> str:
        return super().timestamp(in_utc(value))
