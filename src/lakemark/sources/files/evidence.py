"""What the values of one column in one file show about its type and about how it is written."""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.sources.files import dates, numbers
from lakemark.sources.files.dates import DAY_FIRST, MONTH_FIRST
from lakemark.sources.files.shapes import Shapes

PLACEHOLDER = re.compile(r"(?i)|-+|\?|n/?a|n\.a\.|nan|null|none|\\N|[-+]?inf(inity)?|#[a-z/09]+[!?]?")
_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[09.,]+|-?[09.,]+(?:\s?[$€£¥%]|\s[A-Z]{3})")
#: SAP's calendar month. From October on it has no leading zero to give it away.
_MONTH, _MONTH_SHAPES = r"^(0[1-9]|1[0-2])\.(19|20)\d\d$", {"09.9999", "99.9999"}
_FOUR_PARTS, _OCTET = r"^\d{1,3}(\.(0|[1-9]\d{0,2})){3}$", r"(1?\d?\d|2[0-4]\d|25[0-5])"
_OUTLINE_SHAPE = re.compile(r"[09]{1,3}(\.99?)*")
#: A column is prose unless so many shapes cover half of it. Shapes beyond the most are not looked at.
_USUAL_SHAPES, _MOST_SHAPES = 100, 2000


class Kind(Enum):
    WHOLE = auto()
    #: With a decimal mark, a thousands separator or an exponent.
    AMOUNT = auto()
    #: Digits that a number would not keep: `00815`, `+4930123456`.
    CODE = auto()
    DATE = auto()
    TIME = auto()
    ZONED_TIME = auto()
    BOOLEAN = auto()
    #: Stands where a value is missing: `n/a`, `#DIV/0!`.
    PLACEHOLDER = auto()
    WITH_UNIT = auto()
    TEXT = auto()


@dataclass(slots=True)
class Evidence:
    kinds: Counter[Kind] = field(default_factory=Counter)
    #: The types that a format such as Parquet gave the column.
    declared: tuple[pa.DataType, ...] = ()
    #: The format has numbers, and yet holds these values as text.
    coded: bool = False
    #: How many values look like Excel's count of days.
    serials: int = 0
    digits: int = 0
    scale: int = 0
    #: Some number has decimals, whatever the decimal mark; and they are not all zeros.
    decimals: bool = False
    fractional: bool = False
    #: The decimal marks and the orders of day and month that some value proves.
    customs: frozenset[str] = frozenset()
    #: The line and text of a value with two readings, by what is in doubt: `.`, `,`, `order`, `century`.
    doubts: dict[str, tuple[int, str]] = field(default_factory=dict)

    @property
    def moments(self) -> int:
        return self.kinds[Kind.DATE] + self.kinds[Kind.TIME] + self.kinds[Kind.ZONED_TIME]

    @property
    def has_only_serials(self) -> bool:
        return self.serials == self.kinds.total()

    def observe(self, values: pa.Array, lines: pa.Array, date_pattern: str) -> None:
        if values.null_count == len(values):
            return
        shapes = Shapes(values)
        if shapes.counts.keys() <= _MONTH_SHAPES and not pc.match_substring_regex(values, _MONTH).false_count:
            self.kinds[Kind.CODE] += len(values) - values.null_count
            return
        if _are_addresses(values, shapes):
            self.kinds[Kind.TEXT] += len(values) - values.null_count
            return
        if _is_outline(values, shapes):
            self.kinds[Kind.CODE] += 1
        self.serials += dates.count_serials(values, shapes)
        ranked = Counter(shapes.counts).most_common(_MOST_SHAPES)
        is_prose = sum(count for _, count in ranked[:_USUAL_SHAPES]) * 2 < len(values) - values.null_count
        common = {} if is_prose else dict(ranked)
        if rare := sum(shapes.counts.values()) - sum(common.values()):
            self.kinds[Kind.TEXT] += rare
        dated = {
            shape: count for shape, count in common.items() if dates.looks_like_date(shape, date_pattern)
        }
        if dated and self._are_dates(values, lines, shapes.among(dated), date_pattern):
            for shape, count in dated.items():
                self.kinds[_kind_of_moment(shape)] += count
            common = {shape: count for shape, count in common.items() if shape not in dated}
        forms = {shape: form for shape in common if (form := numbers.form_of(shape))}
        for shape, count in common.items():
            self.kinds[_kind_of_number(forms[shape]) if shape in forms else _kind_of_word(shape)] += count
        if forms:
            self._observe_numbers(values, lines, shapes, forms)

    def _observe_numbers(
        self, values: pa.Array, lines: pa.Array, shapes: Shapes, forms: dict[str, numbers.Form]
    ) -> None:
        self.customs |= {form.proves for form in forms.values() if form.proves}
        for shape, form in forms.items():
            self.decimals |= bool(form.mark or form.exponent) and not form.ambiguous
            if form.ambiguous and form.mark not in self.doubts:
                row = pc.index(shapes.among([shape]), True).as_py()
                self.doubts[form.mark] = (lines[row].as_py(), values[row].as_py())
            if not form.exponent:
                self.digits, self.scale = max(self.digits, form.digits), max(self.scale, form.scale)
        if scientific := [shape for shape, form in forms.items() if form.exponent]:
            for number in numbers.decimals(values.filter(shapes.among(scientific)).unique(), "."):
                scale = len(format(number, "f").partition(".")[2].rstrip("0"))
                self.digits, self.scale = max(self.digits, number.adjusted() + 1), max(self.scale, scale)
                self.fractional |= scale > 0
        fractions = [
            shape for shape, form in forms.items() if form.mark and not (form.ambiguous or form.exponent)
        ]
        if fractions and not self.fractional:
            uneven = pc.match_substring_regex(values.filter(shapes.among(fractions)), r"\D\d*[1-9]\d*\D*$")
            self.fractional = uneven.true_count > 0

    def _are_dates(self, values: pa.Array, lines: pa.Array, chosen: pa.Array, pattern: str) -> bool:
        """Part numbers can have the shape of dates, so most values have to be real days."""
        values, lines = values.filter(chosen), lines.filter(chosen)
        days = dates.split_days(values, pattern)[0]
        real, customs, doubts = 0, set(), dict[str, str]()
        for entry in days.value_counts().to_pylist():
            day = entry["values"]
            day_first, month_first = (
                dates.iso_day(day, order, pattern) for order in (DAY_FIRST, MONTH_FIRST)
            )
            if day_first is None and month_first is None:
                if not dates.lacks_century(day):
                    continue
                doubts.setdefault("century", day)
            elif day_first is None or month_first is None:
                customs.add(DAY_FIRST if day_first else MONTH_FIRST)
            elif day_first != month_first:
                doubts.setdefault("order", day)
            real += entry["counts"]
        if real * 2 < len(values):
            return False
        self.customs |= customs
        for doubt, day in doubts.items():
            row = pc.index(days, day).as_py()
            self.doubts.setdefault(doubt, (lines[row].as_py(), values[row].as_py()))
        return True


def _are_addresses(values: pa.Array, shapes: Shapes) -> bool:
    """`192.168.100.100` is written like an amount, but amounts are not all in the billions and free of `.0`."""
    if not all(shape.count(".") == 3 for shape in shapes.counts if "9" in shape):
        return False
    filled = values.filter(shapes.among([shape for shape in shapes.counts if "9" in shape]))
    is_address = pc.match_substring_regex(filled, rf"^{_OCTET}(\.{_OCTET}){{3}}$")
    return bool(is_address.true_count and not pc.match_substring_regex(filled, _FOUR_PARTS).false_count)


def _is_outline(values: pa.Array, shapes: Shapes) -> bool:
    """Items and versions count on from `1.1` to `1.10`, and never through `1.05`."""
    if not all(_OUTLINE_SHAPE.fullmatch(shape) for shape in shapes.counts if "9" in shape):
        return False
    firsts = pc.utf8_slice_codeunits(values.filter(pc.ends_with(values, ".10")), 0, -1)
    has_twins = len(firsts) and pc.is_in(values, firsts).true_count
    counts_on = pc.match_substring_regex(values, r"\.[29]$").true_count
    return bool(has_twins and counts_on and not pc.match_substring_regex(values, r"\.0\d").true_count)


def _kind_of_moment(shape: str) -> Kind:
    if ":" not in shape:
        return Kind.DATE if not re.fullmatch(r"\d{12,}", shape) else Kind.TIME
    return Kind.ZONED_TIME if re.search(r":\d\d.*(Z|UTC|[-+]\d\d[:\d]*)$", shape) else Kind.TIME


def _kind_of_number(form: numbers.Form) -> Kind:
    if form.padded or (form.sign.startswith("+") and form.digits > 6 and not form.mark):
        return Kind.CODE
    return Kind.AMOUNT if form.mark or form.group or form.exponent else Kind.WHOLE


def _kind_of_word(shape: str) -> Kind:
    if shape.lower() in ("true", "false"):
        return Kind.BOOLEAN
    if PLACEHOLDER.fullmatch(shape):
        return Kind.PLACEHOLDER
    return Kind.WITH_UNIT if _WITH_UNIT.fullmatch(shape) else Kind.TEXT
