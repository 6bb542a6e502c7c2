"""What an XLSX file says of its cells and calamine does not pass on."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field
from functools import reduce
from xml.etree import ElementTree
from zipfile import ZipFile

from lakemark.frozen import frozen
from lakemark.sources.files.formats.blocks import BLOCK_BYTES, Unreadable

#: More than the columns A to Z can hold.
MAX_CELLS = 30_000_000
#: A formula with no stored result. One whose result is empty text has a type.
_UNCOMPUTED = re.compile(rb'<c r="(\w+)"(?: s="\d+"| t="n")*><f\b[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')
_BEYOND_Z = re.compile(rb'<c r="([A-Z]{2,3})\d+"[^>/]*><[fvi]')
_ROW = re.compile(rb'<row r="(\d+)"')
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_BOOK, _STYLES = "xl/workbook.xml", "xl/styles.xml"


@frozen
class Display:
    #: Days are counted from 1900. Workbooks from old Macs count them from 1904.
    serial_dates: bool = False
    #: The digits that a format such as `00000` shows, by a cell's column from 0 and its row from 1.
    digits: dict[int, dict[int, int]] = field(default_factory=dict)
    #: The column, first row and last row of each cell that spans several rows.
    merged: frozenset[tuple[int, int, int]] = frozenset()


def display_of(book: ZipFile, sheet: str) -> Display:
    """Also refuses a formula that a program wrote without computing it, since such a cell reads as empty."""
    if _BOOK not in book.namelist():
        return Display()
    about, styles = ElementTree.fromstring(book.read(_BOOK)), _padding_styles(book)
    padded = re.compile(rb'<c r="([A-Z]+)(\d+)"(?: t="n")? s="(%b)"' % b"|".join(styles))
    digits = defaultdict[bytes, dict[int, int]](dict)
    merged = set()
    for cells in _cells(book, about, sheet):
        merged |= {(_column(at), int(top), int(end)) for at, top, end in _MERGED.findall(cells) if top != end}
        if b"<f" in cells and (found := _UNCOMPUTED.search(cells)):
            raise Unreadable(
                f"has a formula in cell {found[1].decode()} that has never been computed.",
                "Open the workbook and save it, or export values.",
            )
        for letters, row, style in padded.findall(cells) if styles else ():
            digits[letters][int(row)] = styles[style]
    return Display(
        all(each.get("date1904") not in ("1", "true") for each in about.iterfind("{*}workbookPr")),
        {_column(letters): rows for letters, rows in digits.items()},
        frozenset(merged),
    )


def check_extent(book: ZipFile, sheet: str) -> None:
    """calamine makes room for every cell up to the farthest value, and ends the process if there is none."""
    if _BOOK not in book.namelist():
        return
    columns = rows = 0
    for number, cells in enumerate(_cells(book, ElementTree.fromstring(book.read(_BOOK)), sheet)):
        # The stated extent includes cells that are merely formatted, so it can only clear a sheet.
        stated = None if number else re.search(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', cells)
        if stated and (_column(stated[1]) + 1) * int(stated[2]) <= MAX_CELLS:
            return
        columns = max([columns, *(_column(letters) + 1 for letters in set(_BEYOND_Z.findall(cells)))])
        last_value = max(cells.rfind(b"</v>"), cells.rfind(b"</is>"), 0)
        if last := _ROW.match(cells, max(cells.rfind(b'<row r="', 0, last_value), 0)):
            rows = int(last[1])
    if columns * rows > MAX_CELLS:
        raise Unreadable(
            f"has values as far as column {columns:,} and row {rows:,} of the sheet `{sheet}`, "
            f"which is more than {MAX_CELLS:,} cells.",
            "Delete the stray cells, or save it as CSV.",
        )


def _padding_styles(book: ZipFile) -> dict[bytes, int]:
    if _STYLES not in book.namelist():
        return {}
    styles = ElementTree.fromstring(book.read(_STYLES))
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
    used = (codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/*"))
    return {b"%d" % index: len(code) for index, code in enumerate(used) if re.fullmatch("00+", code)}


def _cells(book: ZipFile, about: ElementTree.Element, sheet: str) -> Iterator[bytes]:
    """The sheet's XML, in pieces that overlap."""
    named = (each for each in about.iterfind(".//{*}sheet") if each.get("name") == sheet)
    ids = {value for each in named for key, value in each.items() if key.endswith("}id")}
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    targets = tuple(link.attrib["Target"].lstrip("/") for link in links if link.get("Id") in ids)
    for member in (member for member in book.namelist() if member.endswith(targets)):
        with book.open(member) as cells:
            piece = b""
            while more := cells.read(BLOCK_BYTES):
                yield (piece := piece[-10_000:] + more)


def _column(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters, 0) - 1
