"""Numbers as people and ERP systems write them: `1.234,56`, `1,234.56`, `1 234,56`, `42.50-`, `(42.50)`."""

import re
from collections import defaultdict
from decimal import Decimal
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.buffers import text_buffers
from lakemark.frozen import frozen
from lakemark.sources.files.shapes import Shapes

#: Stands for the point in a cell that was a number already, which no custom of writing applies to.
CERTAIN_POINT = "\u2396"
_LONGEST = 80
_SIGNED = re.compile(
    r"(?P<before>[-+\u2212] ?)?(?P<body>.*?)(?P<after> *[-+\u2212])?|\((?P<bracketed>.*)\)", re.S
)
_BODY = re.compile(
    r"(?P<whole>[0-9]*|"
    r"[1-9][0-9]{0,2}(?P<group>[.,' \u2019\xa0\u202f])(?:[0-9]{3}(?P=group)|[0-9]{2},)*[0-9]{3})"
    rf"(?:(?P<mark>[.,{CERTAIN_POINT}])(?P<fraction>[0-9]+))?(?P<exponent>[eE][-+]?[0-9]{{1,3}})?"
)
#: How Excel writes a number of twelve digits or more into a CSV file.
_ROUNDED = r"^\d[.,]\d{1,5}E\+(1[1-9]|[23]\d)$"
_UNDER_A_CENT = Decimal("0.0099")
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")


@frozen
class Form:
    """How a number is written."""

    digits: int
    scale: int
    #: The decimal mark, or the sign that may be one.
    mark: str
    group: str
    #: The decimal mark that this form proves its writer to use.
    proves: str
    #: The mark may as well divide thousands.
    ambiguous: bool
    padded: bool
    exponent: bool
    #: What surrounds the digits, unless that is a leading minus.
    sign: str
    negative: bool


def form_of(shape: str) -> Form | None:
    """None for what is no number. A value will do for its shape."""
    return _form_of(shape) if len(shape) <= _LONGEST else None


@lru_cache(maxsize=4096)
def _form_of(shape: str) -> Form | None:
    signed = _SIGNED.fullmatch(shape)
    if not signed or (signed["before"] and signed["after"]):
        return None
    bracketed = shape.startswith("(") and shape.endswith(")")
    body = shape[1:-1] if bracketed else signed["body"]
    if not (found := _BODY.fullmatch(body)):
        return None
    whole, group, mark, fraction, exponent = (part or "" for part in found.groups())
    if not (whole or fraction) or (group and (group == mark or exponent)):
        return None
    # `12E3` is more often a code than twelve thousand.
    if exponent[1:].isdigit() and not mark:
        return None
    sign = "()" if bracketed else signed["before"] or signed["after"] or ""
    ambiguous = bool(_AMBIGUOUS.fullmatch(body))
    proof = mark or {".": ",", ",": "."}.get(group, "")
    return Form(
        digits=sum(map(str.isdigit, whole)),
        scale=len(fraction),
        mark=mark,
        group=group,
        proves="" if ambiguous or mark == CERTAIN_POINT else proof,
        ambiguous=ambiguous,
        padded=len(whole) > 1 and shape.startswith("0"),
        exponent=bool(exponent),
        sign="" if signed["before"] == "-" else sign,
        negative=bool(sign) and "+" not in sign,
    )


def plain_numbers(values: pa.Array, shapes: Shapes, mark: str) -> pa.Array:
    """Numbers as `-1234.56`. Other values stay as they are, and so do ambiguous ones without a `mark`."""
    rewrites = defaultdict(list)
    for shape in shapes.counts:
        if not (form := form_of(shape)) or (form.ambiguous and not mark):
            continue
        point, group = (
            ("", form.mark) if form.ambiguous and form.mark not in mark else (form.mark, form.group)
        )
        if (rewrite := (form.sign, form.negative, group, point.strip("."))) != ("", form.negative, "", ""):
            rewrites[rewrite].append(shape)
    for (sign, negative, group, point), alike in rewrites.items():
        chosen = shapes.among(alike)
        texts = values.filter(chosen)
        if sign:
            texts = pc.utf8_trim(texts, sign)
            texts = pc.binary_replace_slice(texts, 0, 0, "-") if negative else texts
        if group:
            texts = pc.replace_substring(texts, group, "")
        if point:
            texts = pc.replace_substring(texts, point, ".")
        values = pc.replace_with_mask(values, chosen, texts)
    return values


def decimals(values: pa.Array, mark: str) -> list[Decimal]:
    """Those of the values that are numbers."""
    shapes = Shapes(values)
    numeric = shapes.among([shape for shape in shapes.counts if form_of(shape)])
    return list(map(Decimal, plain_numbers(values, shapes, mark).filter(numeric).to_pylist()))


def first_rounded(values: pa.Array) -> int | None:
    """The row of a long number that has lost its last digits, as in `4.00638E+12`."""
    if not (text_buffers(values)[1] == ord("+")).any():
        return None
    row: int = pc.index(pc.match_substring_regex(values, _ROUNDED), True).as_py()
    return row if row >= 0 else None


def ends_with_sum(values: pa.Array, *, of_more: bool = False) -> bool:
    """Whether the last value is the sum of the others, but for rounding and under either decimal mark.

    If it would be the sum `of_more` than these, it only has to be as large.
    """
    for *parts, last in (decimals(values, mark) for mark in ".,"):
        total = sum(parts, Decimal())
        # Each value may be half of its last place off what was added up.
        place = Decimal(10) ** min(int(number.as_tuple().exponent) for number in (*parts, last))
        rounding = min(place * (len(parts) + 1) / 2, abs(last) / 100)
        if last and (
            abs(last) >= abs(total) if of_more else abs(total - last) <= max(rounding, _UNDER_A_CENT)
        ):
            return True
    return False
