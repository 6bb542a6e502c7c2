from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from textwrap import indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakemark.config.loading import load_config, parse_config
from lakemark.config.project import ProjectConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError
from lakemark.redaction import redact

HEAD = """\
sources:
  erp: sqlite:///erp.db
  drop: {type: files, path: in}
  ecc: {type: sap, url: "https://ecc.example.com", contexts: {T50: {client: 050}}}
syncs:
"""


def parse(text):
    return parse_config(text, Path("/project"))


def with_sync(keys):
    return HEAD + "  a:\n    source: erp\n    object: t\n" + indent(keys, "    ")


def error_of(text):
    with pytest.raises(ConfigError) as caught:
        parse(text)
    return str(caught.value)


def test_yaml_guesses_no_types():
    config = parse(
        "parameters: {a: no, b: 0100, c: 12:30, d: 1.10, e: 5, f: '5', g: 2025-03-04, h: 1e3, i: true}\n"
        + with_sync("key: [on, no, 007]\ntable: 1.10\nstamp: on\ncolumns: {x: 1.10, y: null}\npage_size: 010")
    )
    expected = ["no", "0100", "12:30", Decimal("1.10"), 5, "5", date(2025, 3, 4), "1e3", True]
    assert list(map(repr, config.parameters.values())) == list(map(repr, expected))
    sync = config.syncs["a"]
    assert (sync.key, sync.table, sync.stamp, sync.page_size) == (("on", "no", "007"), "1.10", True, 10)
    assert sync.columns == {"x": "1.10", "y": "NULL"}
    assert config.sources["ecc"].contexts == {"T50": {"client": "050"}}


def test_short_forms():
    sync = parse(with_sync("incremental: u\nactivate: manual\nretention: 30d\nmax_file_size: 400MB")).syncs[
        "a"
    ]
    assert (sync.incremental.type, sync.incremental.fields, sync.activate.when) == ("field", ("u",), "manual")
    assert (sync.retention.log, sync.max_file_size.bytes) == (timedelta(days=30), 400_000_000)


@pytest.mark.parametrize("value", ["0100", "a: b # c", "null", "${OTHER}", "[x", "line\nbreak", ""])
def test_the_environment_is_never_read_as_yaml(monkeypatch, value):
    monkeypatch.setenv("VALUE", value)
    assert parse("parameters: {p: ${VALUE}}  # ${UNSET}").parameters == {"p": value}


def test_fallback_and_escape():
    assert parse("parameters: {a: ${UNSET:-5}, b: $${UNSET}}").parameters == {"a": 5, "b": "${UNSET}"}


@pytest.mark.parametrize("password", ["k9@x/%z", "k9%40x%2F%25z"])
def test_a_password_is_encoded_once_and_hidden(monkeypatch, password):
    monkeypatch.setenv("PW", password)
    config = parse("sources:\n  erp: postgresql://me:${PW}@db/erp")
    assert config.sources["erp"].url.get_secret_value() == "postgresql://me:k9%40x%2F%25z@db/erp"
    assert "k9" not in redact("rejected: k9@x/%z") + repr(config)


@pytest.mark.parametrize(
    "text",
    [
        "sources: {erp: 'postgresql:/me:plum-7731@db'}",
        "sources: {s: {type: sap, url: x, pasword: plum-7731}}",
        "sources: {s: {type: sap, url: x, password: [plum-7731]}}",
        "sources:\n  s:\n    password: *plum-7731",
        "sources:\n  s:\n    password: @plum-7731",
    ],
)
def test_errors_quote_no_secret(text):
    assert "plum" not in error_of(text)


def test_defaults():
    syncs = parse(
        HEAD + "  a: {object: t, protect: {iban: mask}, incremental: {type: delta}}\n"
        "  b: {object: t, incremental: null}\n"
        "defaults: {source: erp, protect: {name: mask}, incremental: {fields: [u]}}"
    ).syncs
    assert (syncs["a"].source, syncs["a"].protect) == ("erp", {"name": "mask", "iban": "mask"})
    assert (syncs["a"].incremental.fields, syncs["b"].incremental) == ((), None)


def test_anchors():
    syncs = parse("x-base: &base {source: erp, object: t}\n" + HEAD + "  a: {object: u, <<: *base}").syncs
    assert (syncs["a"].source, syncs["a"].object) == ("erp", "u")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (with_sync("incremantal: u #!"), "Did you mean `incremental`?"),
        (with_sync("mode: merg #!"), "Did you mean `merge`?"),
        (with_sync("object: u #!"), "duplicate of line 8"),
        (with_sync("query: select 1 #!"), "not both"),
        (with_sync("page_size: many #!"), "whole number"),
        (with_sync("retry:\n  count: -1 #!"), "at least 0"),
        (with_sync("deletes: 5 #!"), "always, never, or a duration"),
        (with_sync("max_deleted: 50 #!"), "percent sign"),
        (with_sync("schedule: 61 * * * * #!"), "cron"),
        (with_sync("activate: manuel #!"), "auto, manual"),
        (with_sync("after: [b] #!"), "no sync named `b`"),
        (with_sync("filter: A>= #!"), "character 4"),
        (with_sync("key: [a, a] #!"), "twice"),
        (with_sync("key: id\ndrop_columns: [ID] #!"), "part of the key"),
        (with_sync("key: id\nprotect:\n  id: mask #!"), "only `hash`"),
        (with_sync("protect:\n  name: hash #!"), "protect_key"),
        (with_sync("incremental: [a, b] #!"), "type: any"),
        (with_sync("incremental: a, b #!"), "type: any"),
        (with_sync("incremental: {type: twin, table: h} #!"), "needs the key `mapping`"),
        (with_sync("incremental:\n  fields: [u]\n  sql: x #!"), "belongs to `expression`"),
        (with_sync("incremental: {type: window} #!"), "%loadstartpoint%"),
        (with_sync("join:\n  - table: h\n    mapping: t-a=x-b #!"), "names no field of `h`"),
        (with_sync("kind: bex #!"), "no objects of the kind"),
        (with_sync("table: ../x #!"), "cannot name a table"),
        (with_sync("table: _lakemark #!"), "cannot name a table"),
        (with_sync("table: x__ChangeLog #!"), "Lakemark's own"),
        (with_sync("") + "  A: {source: erp, object: t} #!", "differ only in case"),
        (with_sync("key: id\n") + "  b: {source: erp, object: t, table: a, key: x} #!", "another key"),
        (with_sync("") + "defaults:\n  mode: merg #!", "defaults.mode"),
        (with_sync("") + "defaults:\n  moed: merge #!", "Did you mean `mode`?"),
        (HEAD + "  a: {source: epr, object: t} #!", "Did you mean `erp`?"),
        (HEAD + "  a: {object: t} #!", "`source` is missing"),
        (HEAD + "  a: {source: erp} #!", "`object` or a `query`"),
        (HEAD + "  a: {source: drop, query: x} #!", "speaks no SQL"),
        (HEAD + "  a: {source: ecc, object: q, kind: bex, incremental: u} #!", "read in full"),
        (HEAD + "  a: {source: ecc, object: q, context: T51} #!", "Did you mean `T50`?"),
        (HEAD + "  a:\n    object: *.csv #!", "begins with"),
        (HEAD + "\ta: {} #!", "not tabs"),
        ('lake: "C:\\data" #!', "single quotes"),
        ("lake: 'open #!\nsyncs: {}\n", "not valid YAML"),
        ("syncs:\xa0\n  a: {} #!", "no-break space"),
        ("sync: {} #!", "Did you mean `syncs`?"),
        ("time_zone: Europe/Berln #!", "Europe/Berlin"),
        ("lake: a\n---\nlake: b #!", "second YAML document"),
        ("lake: !!python/name:os.name x #!", "tags"),
        ("sources:\n  erp: ${LAKEMARK_UNSET} #!", "LAKEMARK_UNSET is not set"),
        ("sources:\n  erp: erp.db #!", "sqlite:///"),
        ("sources:\n  lake: sqlite:///x #!", "built in"),
        ("sources:\n  d:\n    type: file #!", "Did you mean `files`?"),
        ("sources:\n  d:\n    type: files\n    paht: x #!", "Did you mean `path`?"),
        ("sources:\n  s:\n    type: sap\n    contexts:\n      T:\n        clinet: 1 #!", "`client`"),
    ],
)
def test_a_mistake_names_its_line_and_a_way_out(text, words):
    line = text[: text.index("#!")].count("\n") + 1
    message = error_of(text)
    assert message.startswith(f"lakemark.yaml, line {line}: ")
    assert words in message


def test_several_mistakes_are_reported_at_once():
    assert len(error_of(with_sync("mode: x\nlog: y")).splitlines()) == 2


def test_limits():
    doubling = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    assert "500,000 values" in error_of(doubling)
    assert "deeper than 30" in error_of("lake: " + "[" * 40 + "]" * 40)
    assert "line 1" in error_of("lake: " + "[" * 100_000)
    assert "4,000,000 characters" in error_of("#" * 4_000_001)
    assert "no anchor" in error_of("lake: &a [*a]")


def test_a_chain_of_aliases_counts_as_nesting():
    chain = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(900))
    assert "deeper than 30" in error_of(chain + with_sync("inputs: {a: *a900}"))


def test_files_as_people_save_them(tmp_path):
    path = tmp_path / "lakemark.yaml"
    text = with_sync("filter: ORT=Köln\n")
    path.write_bytes(("---\n" + text).replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_config(path) == parse_config(text, tmp_path)
    for encoding in ("cp1252", "utf-16"):
        path.write_bytes(text.encode(encoding))
        with pytest.raises(ConfigError, match="not UTF-8"):
            load_config(path)
    with pytest.raises(ConfigError, match="lakemark init"):
        load_config(tmp_path / "other.yaml")
    assert "is empty" in error_of("# nothing yet\n")


def test_code_gets_the_same_short_forms_and_checks():
    config = ProjectConfig(
        sources={"erp": "sqlite:///erp.db"},
        defaults={"log": "debug"},
        syncs={"a": {"source": "erp", "object": "t"}, "b": SyncConfig(source="lake", object="a", key="id")},
    )
    assert (config.sources["erp"].type, config.syncs["b"].log, config.syncs["b"].key) == (
        "sql",
        "debug",
        ("id",),
    )
    with pytest.raises(ConfigError, match=r"syncs\.a\.source: There is no source named `erp`"):
        ProjectConfig(syncs={"a": {"source": "erp", "object": "t"}})


@pytest.mark.parametrize("day", ["31.01.2024", "1/2/2024 10:00", "2024/01/31", "31 Jan 2024"])
def test_a_date_in_a_local_spelling_does_not_pass_for_text(day):
    with pytest.raises(ConfigError, match=r"line 1: parameters\.since: Write a date as 2024-01-31"):
        parse(f"parameters: {{since: {day}}}")
    assert parse(f"parameters: {{since: '{day}'}}").parameters == {"since": day}


def test_a_point_between_thousands_is_not_taken_for_a_decimal_point():
    with pytest.raises(ConfigError, match="whole number"):
        parse(with_sync("page_size: 50.000"))


def test_the_number_of_syncs_is_limited():
    with pytest.raises(ConfigError, match="more than 5,000 syncs"):
        ProjectConfig(syncs={f"s{number}": {} for number in range(5001)})


KEYS = [*SyncConfig.model_fields, "type", "fields", "obj", "sapType", "incrementalField", "inputParams"]
VALUES = st.recursive(
    st.sampled_from(["a", "0", "-1", "1.5", "''", "null", "true", "1d", "²", "twin", "slt", "'[1'"]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(st.sampled_from(KEYS), inner).map("{{{0[0]}: {0[1]}}}".format)
    ),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.sampled_from(KEYS), VALUES, st.sampled_from(["sync", "defaults", "sources", "syncs", "parameters"]))
def test_any_value_is_taken_or_is_a_config_error(key, value, where):
    with suppress(ConfigError):
        text = with_sync(f"{key}: {value}") if where == "sync" else f"{where}: {{{key}: {value}}}"
        assert isinstance(parse(text), ProjectConfig)
