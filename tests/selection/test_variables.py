import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakemark.errors import ConfigError
from lakemark.selection.variables import bind, names_in

VALUES = {"Currency": "EUR", "SCP_CURRENCY": "USD", "n": -1, "loadstartpoint": 7, "sly": "%n%"}
seeded = settings(derandomize=True, deadline=None, database=None)


def literal(value):
    return "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else str(value)


@pytest.mark.parametrize(
    ("query", "bound"),
    [
        ("c = %CURRENCY%", "c = 'EUR'"),
        ("c = %scv_config_SCP_CURRENCY%", "c = 'USD'"),
        ("c = '%scv_config_SCP_CURRENCY%'", "c = 'USD'"),
        ("infor.lastModified('ln_tcemm112') >= %loadstartpoint%", "infor.lastModified('ln_tcemm112') >= 7"),
        ("5-%n%", "5- -1"),
        ("%sly%", "'%n%'"),
        ("-- it's\n%n% /* %x% */", "-- it's\n-1 /* %x% */"),
        (r"a = 'C:\' and b = %n%", r"a = 'C:\' and b = -1"),
        (r"a = 'it\'s' and b = %n%", r"a = 'it\'s' and b = -1"),
    ],
)
def test_binds(query, bound):
    assert bind(query, VALUES, literal) == bound


@pytest.mark.parametrize(
    "query",
    [
        "LIKE '%abc%'",
        "LIKE '%currency%'",
        "'it''s %n%'",
        '"%n%"',
        "`%n%`",
        "$a$ %n% $a$",
        "a%b%c",
        "a % 2 % 3",
    ],
)
def test_leaves_alone(query):
    assert bind(query, VALUES, literal) == query
    assert names_in(query) == set()


def test_names():
    assert names_in("%A% + %scv_config_B% + %LoadStartPoint% -- %c%") == {"a", "b", "loadstartpoint"}


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(ConfigError, match=r"%curency%.*Did you mean `Currency`"):
        bind("c = %curency%", VALUES, literal)


TRICKY = st.lists(st.sampled_from([*"'\"%\\\n;$`", "--", "/*", "%v%", "a"]), max_size=8).map("".join)


@seeded
@given(TRICKY, TRICKY)
def test_values_and_quoted_text_reach_the_database_unchanged(value, text):
    with closing(sqlite3.connect(":memory:")) as database:
        query = bind(f"SELECT {literal(text)}, %v%", {"v": value}, literal)
        assert database.execute(query).fetchone() == (text, value)


@seeded
@given(TRICKY)
def test_any_text_is_changed_only_where_it_has_variables(query):
    names = names_in(query)
    assert (bind(query, dict.fromkeys(names, 1), literal) != query) == bool(names)
