"""The one seam to SAP's function modules."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from lakemark.errors import PassingFault, SourceError

log = logging.getLogger(__name__)

#: Parameters by name. A structure is a dict, and a table a list of dicts.
Values = dict[str, Any]
Call = Callable[..., Values]

_SHORTAGES = ("RESOURCE_FAILURE", "SYSTEM_NO_ROLL", "SYSTEM_NO_TASK_STORAGE", "TSV_TNEW_", "DBIF_REPO_")
_ADVICE = {
    "NOT_AUTHORIZED": "Give the user S_TABU_NAM or S_TABU_DIS for the table.",
    "NO_AUTHORITY": "Give the user S_RFC for this function module.",
    "NO_AUTHORIZATION": "Give the user the analysis authorisations for the InfoProvider.",
    "TABLE_WITHOUT_DATA": "The name is that of a structure, which holds no rows.",
    "ASSIGN_BASE_WRONG_ALIGNMENT": "This release cannot read a table with a FLTP field. Use a view.",
    "ASSIGN_CASTING_ILLEGAL_CAST": "This release cannot read a table with a string field. Use a view.",
    "TIME_OUT": "Set a smaller `page_size`, or select by indexed fields.",
}


class Raised(SourceError):
    """A function module ended with an exception or a runtime error, which `key` names."""

    key = ""


def raised(function: str, key: str, message: str) -> SourceError:
    problem = (
        f"SAP's {function} failed: {': '.join(dict.fromkeys(filter(None, (key, message)))).rstrip('.')}."
    )
    if key.startswith(_SHORTAGES):
        return PassingFault(problem, "The system is short of resources. Run again later, or raise `retry`.")
    error = Raised(problem, next((advice for name, advice in _ADVICE.items() if name in key), ""))
    error.key = key
    return error


class Connection(ABC):
    """Serves one thread at a time."""

    @abstractmethod
    def call(self, function: str, /, **parameters: Any) -> Values:
        """Name each table that should come back, as `DATA=[]`: SOAP leaves out the others."""

    def call_for_lines(self, function: str, table: str, /, **parameters: Any) -> tuple[Values, pa.Array]:
        """Like `call`, with the text of a table of one field as an array."""
        return take_lines(self.call(function, **parameters), function, table)

    @abstractmethod
    def close(self) -> None: ...


def take_lines(reply: Values, function: str, table: str) -> tuple[Values, pa.Array]:
    rows = result_of(reply, function, table)
    return reply, pa.array(["".join(r.values()) if isinstance(r, dict) else r for r in rows], pa.string())


def result_of(reply: Values, function: str, parameter: str) -> list[Values]:
    """Like `records`, for rows that are loaded: if those were missing, they would seem to have been deleted."""
    if parameter not in reply:
        raise SourceError(
            f"The reply of SAP's {function} lacks {parameter}, so it cannot be trusted to be whole."
        )
    return records(reply, parameter)


def records(reply: Values, parameter: str) -> list[Values]:
    """The rows of a table, or a structure as one row."""
    value = reply.get(parameter) or []
    return [value] if isinstance(value, dict) else value


def check_return(reply: Values, function: str, parameter: str = "RETURN") -> list[str]:
    """A failed BAPI returns normally, and says so in RETURN. Gives its warnings."""

    def messages(*types: str) -> list[str]:
        return [
            f"{row.get('MESSAGE', '').rstrip('. ')} ({row.get('CODE') or row.get('ID', '')}"
            f"{row.get('NUMBER', '')})"
            for row in records(reply, parameter)
            if row.get("TYPE") in types
        ]

    if errors := messages("E", "A", "X"):
        raise SourceError(f"SAP's {function} reported an error: {'; '.join(errors[:5])}.")
    return [f"SAP's {function} warns: {message}." for message in messages("W")]
