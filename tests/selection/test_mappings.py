from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakemark.errors import ConfigError
from lakemark.selection.mapping import parse_mapping


@pytest.mark.parametrize(
    ("text", "other", "pairs"),
    [
        ("VBAP-VBELN=VBAK-VBELN", "vbak", [("VBELN", "VBELN")]),
        (" head-id = line-head_id ; line-c=head-d;", "head", [("head_id", "id"), ("c", "d")]),
        ("line-head_id=head-id", "sales.head", [("head_id", "id")]),
        ("sales.line.head_id=sales.head.id", "head", [("head_id", "id")]),
        ("head_id=id", "head", [("head_id", "id")]),
        ("emp-boss=emp-id", "emp", [("boss", "id")]),
        ("/BIC/A-/BIC/X=/BIC/B-/BIC/Y", "/BIC/B", [("/BIC/X", "/BIC/Y")]),
        ("line-x--y=order-head-a.b", "order-head", [("x--y", "a.b")]),
    ],
)
def test_pairs(text, other, pairs):
    assert parse_mapping(text, other) == tuple(pairs)


@pytest.mark.parametrize("text", ["", ";", "a", "a=", "=head-id", "a=b=c", "line-a=head-", "line-a=haed-b"])
def test_a_wrong_mapping_is_refused(text):
    with pytest.raises(ConfigError, match="The mapping"):
        parse_mapping(text, "head")


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"=;-. a", "head", "a=head-a"]), max_size=8).map("".join))
def test_any_text_gives_named_pairs_or_a_config_error(text):
    with suppress(ConfigError):
        pairs = parse_mapping(text, "head")
        assert pairs
        assert all(own and other for own, other in pairs)
