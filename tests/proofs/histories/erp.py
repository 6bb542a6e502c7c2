"""The source of a history: one table that every kind of increment can follow, and a clock that only events move."""

from datetime import datetime, timedelta

TABLES = """
create table t (id {id_type}, doc int, grp text, amt int, price decimal(7,2), qty int, name text, note text default 'n', gone int, op text, ver int, made timestamp, ts timestamp, day date, tod varchar(6));
create table header (doc integer primary key, changed timestamp);
create table cdhdr (objectclas text, objectid text, changenr varchar(10), udate varchar(8), utime varchar(6));
create table cdpos (objectclas text, objectid text, changenr varchar(10), tabname text, tabkey text, chngind text)"""

#: Begins every `name`, so that a plain one can be found in any file of the lake.
SECRET = "SECRET"


def literal(value):
    return "null" if value is None else repr(value)


def change_times(moment):
    """A moment in each of the columns that hold a row's last change."""
    return {"ts": str(moment), "day": str(moment.date()), "tod": f"{moment:%H%M%S}"}


class Erp:
    def __init__(self, lab, design):
        self.lab, self.increment = lab, design.increment
        self.now = datetime(2021, 3, 2, 21)  # Near enough to midnight for histories to cross it.
        self.version = 0
        # A change document's key is cut by declared widths, which an integer lacks.
        id_type = "varchar(3)" if design.increment == "change_documents" else "integer"
        lab.execute(TABLES.format(id_type=id_type + " primary key" * design.has_primary_key))

    @property
    def columns(self):
        return [name for (name,) in self.lab.select("select name from pragma_table_info('t')")]

    def insert(self, random, minutes_late=0, **values):
        key = f"{(self.version + 1) * 37 % 997:03}"  # New rows land all over the key range.
        doc = random.randrange(4)
        stamps = self._stamp(key, doc, "I", minutes_late)
        row = {"id": key, "doc": doc, "grp": random.choice("abc"), "amt": random.randrange(60)}
        row |= {"price": 1.5, "qty": 1, "name": f"{SECRET}{key}", "op": self._record_mode(random, doc)}
        row |= stamps | {"made": stamps["ts"]} | values
        self.lab.execute(f"insert into t ({', '.join(row)}) values ({', '.join(map(literal, row.values()))})")

    def update(self, random, minutes_late=0, **values):
        change = random.choice(
            [
                {"amt": random.randrange(60)},
                {"amt": None},
                {"grp": random.choice("abc")},
                {"gone": 0, "qty": 2},
            ]
        )
        for key, doc in self._one_row(random):
            row = change | self._stamp(key, doc, "U", minutes_late) | values
            assignments = ", ".join(f"{name} = {literal(value)}" for name, value in row.items())
            self.lab.execute(f"update t set {assignments} where id = {key!r}")

    def delete(self, random):
        for key, doc in self._one_row(random):
            self._stamp(key, doc, "D")
            self.lab.execute(f"delete from t where id = {key!r}")

    def _record_mode(self, random, doc):
        """As in an extractor's queue, only a document that exists has a before image."""
        latest = self.lab.select(f"select op from t where doc = {doc} order by ver desc limit 1")
        exists = latest not in ([], [("D",)], [("R",)])
        return random.choice([None, "N", "N", "A", "A", "D", "R", "X" if exists else "N"])

    def _one_row(self, random):
        rows = self.lab.select("select id, doc from t order by id")
        return random.sample(rows, min(1, len(rows)))

    def _stamp(self, key, doc, action, minutes_late=0):
        """Tell the header or the change documents of a change, and give the values that mark it in the row."""
        self.now += timedelta(seconds=1)
        self.version += 1
        moment = self.now - timedelta(minutes=minutes_late)
        if self.increment == "twin":
            self.lab.execute(f"replace into header values ({doc}, '{moment}')")
        elif self.increment == "change_documents":
            document = f"'ORDER', '{key}', '{self.version:010}'"
            self.lab.execute(f"insert into cdhdr values ({document}, '{moment:%Y%m%d}', '{moment:%H%M%S}')")
            self.lab.execute(f"insert into cdpos values ({document}, 'T', '{key}', '{action}')")
        return {"ver": self.version} | change_times(moment)
