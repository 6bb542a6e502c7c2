import pytest

import lakemark


@pytest.fixture
def lab(lab):
    lab.execute("create table t (id integer primary key, v text); insert into t values (1, 'a'), (2, 'b')")
    lab.define("t")
    lab.run()
    return lab


def test_queries_are_read_as_people_write_them(lab):
    assert sorted(lab.query("pivot t on v using count(*)")) == [(1, 1, 0), (2, 0, 1)]
    assert sorted(lab.query("show tables")) == [("t",), ("t__changelog",), ("t__inbound",)]
    assert lab.query("-- don't\nselect id from t where v = 'a'") == [(1,)]
    assert lab.query("""select id as "it's" from t where v = 'a'""") == [(1,)]


def test_no_query_writes_to_the_lake(lab):
    for sql in ("explain analyze copy t to '{}'", "copy (pivot t on v using count(*)) to '{}'"):
        with pytest.raises(lakemark.ConfigError, match="only reads"):
            lab.query(sql.format(lab.lake / "t/rows.parquet"))
    assert not (lab.lake / "t/rows.parquet").exists()
