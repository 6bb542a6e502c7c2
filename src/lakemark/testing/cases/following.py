"""Tables that have no watermark of their own, and follow a header table or change documents."""

from lakemark.testing.case import cases
from lakemark.testing.trial import Ago, Subject, Trial

_LINES = {"head": "int", "line": "int", "qty": "int"}
_TWIN = {"type": "twin", "table": "heads", "mapping": "head=id", "fields": ["changed"]}
_HEADERS = {"OBJECTCLAS": "text(15)", "OBJECTID": "text(90)", "CHANGENR": "text(10)"}


def _heads(trial: Trial) -> Subject:
    heads = trial.table(name="heads")
    heads.put((70, 1, Ago(days=3)), (71, 1, Ago(days=9)))
    return heads


def _lines(trial: Trial, name: str = "lines", deletes: str | None = None) -> Subject:
    lines = trial.table(_LINES, ("head", "line"), name, incremental=_TWIN, deletes=deletes)
    lines.put((70, 1, 1), (70, 2, 1), (70, 3, 1), (71, 1, 1))
    lines.sync()
    return lines


@cases({"and lose the deleted one": None, "and keep it if told to": "never"})
def lines_follow_their_header(trial: Trial, deletes: str | None) -> None:
    heads, lines = _heads(trial), _lines(trial, deletes=deletes)
    lines.put((70, 2, 2))
    lines.remove(70, 3)
    heads.put((70, 1, Ago(1)))
    lines.run()
    lines.expect([(70, 1, 1), (70, 2, 2), (71, 1, 1), *([(70, 3, 1)] if deletes else [])])


@cases(modes=["append"])
def only_the_changed_lines_of_a_header_are_appended(trial: Trial) -> None:
    heads, lines = _heads(trial), _lines(trial)
    for head in (70, 71, 70):
        lines.put((head, 1, len(lines.versions)))
        heads.put((head, 1, Ago(days=1, minutes=-100 * len(lines.versions))))
        lines.sync()


@cases()
def verify_finds_a_line_whose_header_was_not_stamped(trial: Trial) -> None:
    _heads(trial)
    lines = _lines(trial)
    lines.put((71, 1, 2))
    assert lines.run().updated == 0
    found = lines.project.verify(lines.name, repair=True)
    assert (found.missing, found.extra, found.changed) == (0, 0, 1)
    lines.check()


@cases()
def each_follower_keeps_its_own_position(trial: Trial) -> None:
    heads, first, second = _heads(trial), _lines(trial), _lines(trial, "schedules")
    for days, head in ((2, 71), (1, 70)):
        heads.put((head, 1, Ago(days=days)))
        first.put((head, 1, 2))
        second.put((head, 1, 2))
        heads.sync()
        first.sync()
    second.sync()


@cases({"with headers": "cdhdr", "without headers": "cdpos"})
def change_documents(trial: Trial, via: str) -> None:
    headers = trial.table(_HEADERS | {"UDATE": "text(8)", "UTIME": "text(6)"}, tuple(_HEADERS), "CDHDR")
    item_columns = _HEADERS | {"TABNAME": "text(30)", "TABKEY": "text(70)"}
    items = trial.table(item_columns, tuple(item_columns), "CDPOS")
    increment = {"type": "change_documents", "object_class": "SALES", "via": via}
    orders = trial.table({"id": "text(10)", "qty": "int"}, name="orders", incremental=increment)

    def document(order: str) -> None:
        number = f"{len(headers.written) + 1:010d}"
        headers.put(("SALES", order, number, Ago(days=1), "120000"))
        items.put(("SALES", order, number, "ORDERS", order))

    orders.put(("71", 1), ("72", 1), ("73", 1))
    document("71")
    orders.sync()
    orders.put(("72", 4))
    orders.remove("73")
    for order in ("72", "72", "72", "73"):
        document(order)
    orders.sync()
    assert orders.modes() == {"N": 3, "X": 1, "": 1, "R": 1}
