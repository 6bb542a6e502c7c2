"""Every case, by what is at risk."""

from lakemark.testing.case import Case
from lakemark.testing.cases import definitions, failures, following, keys, secrets, values, watermarks

CASES: list[Case] = [
    case
    for module in (watermarks, following, keys, failures, definitions, values, secrets)
    for listed in vars(module).values()
    if isinstance(listed, list)
    for case in listed
    if isinstance(case, Case)
]
