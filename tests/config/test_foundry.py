from pathlib import Path
from textwrap import indent

import pytest

from lakemark.config.loading import parse_config
from lakemark.errors import ConfigError

HEAD = """\
sources:
  ecc: {type: sap, url: "https://ecc.example.com", contexts: {T50: {}, SLT~P40: {}}}
syncs:
  a:
    source: ecc
"""
ADAPTER = "type: magritte-sap-source-adapter\nobj: X\n"


def sync(keys):
    return parse_config(HEAD + indent(keys, "    "), Path()).syncs["a"]


@pytest.mark.parametrize(
    ("foundry", "own"),
    [
        # The fragments of Foundry's manual
        (
            "sapType: infoprovider\nincrementalType: REQUEST",
            "kind: infoprovider\nincremental: {type: request}",
        ),
        ("resetIncrementalState: true", "reload: true"),
        ("maxRowsPerSync: 500000", "max_rows_per_run: 500000"),
        ("bexSettings:\n  bexPaging: true\n  bexMemberLimit: 10", "bex: {paging: true, member_limit: 10}"),
        ("ignoreUnexpectedValues: true", "bad_values: nullify"),
        (
            "outputSettingsOverride:\n  maxFileSize:\n    type: rows\n    rows:\n      max: 10000",
            "max_file_size: 10000 rows",
        ),
        (
            "outputSettingsOverride:\n  maxFileSize:\n    type: bytes\n    bytes:\n"
            "      approximateMax: 400MB",
            "max_file_size: 400MB",
        ),
        (
            "sapType: slt\ncontext: SLT~P40\nincrementalField: pointer\ntimestamp: OFF\nfetchOption: XML\n"
            "pageSize: 50000",
            "kind: slt\ncontext: SLT~P40\nincremental: {type: delta}\npage_size: 50000",
        ),
        # Its other settings
        (
            "sapType: remotebex\ncontext: T50\ndropColumns: A, B",
            "kind: bex\ncontext: T50\ndrop_columns: [A, B]",
        ),
        ("sapType: datamodel\ndepth: 2", "kind: data_model\ndepth: 2"),
        (
            "sapType: extractor\ntransactionType: APPEND\nfetchOption: Direct",
            "kind: extractor\nmode: append\nincremental: {type: delta}\ncompressed: false",
        ),
        (
            'sapType: function\nparamName: T\ninputParams: {A: 01, B: \'{"X": 1.10}\', C: \'[{"Y": "z"}]\'}',
            "kind: function\noutput: T\ninputs: {A: '01', B: {X: '1.10'}, C: [{Y: z}]}",
        ),
        ("timestamp: On\nfilter: A=1", "stamp: [/PALANTIR/TIMESTAMP, /PALANTIR/ROWNO]\nfilter: A=1"),
        ("incrementalField: A", "incremental: A"),
        ("incrementalField: A,B", "incremental: {type: any, fields: [A, B]}"),
        (
            "incrementalField: A,B\nincrementalType: CONCATENATE",
            "incremental: {type: concat, fields: [A, B]}",
        ),
        (
            "incrementalType: TWIN\nincrementalField: U\nincrementalTwinTable: H\n"
            "incrementalTwinMapping: X-K=H-K",
            "incremental: {type: twin, table: H, mapping: X-K=H-K, fields: U}",
        ),
        (
            "incrementalType: CDPOS\nincremental: {object_class: MATERIAL}",
            "incremental: {type: change_documents, via: cdpos, object_class: MATERIAL}",
        ),
        ("incrementalType: CDHDR", "incremental: {type: change_documents}"),
        ("transactionType: SNAPSHOT\nincrementalField: A", "mode: snapshot"),
        (
            "transactionType: SNAPSHOT\nincrementalField: A\nresetIncrementalState: true",
            "mode: append\nincremental: A\nreload: true",
        ),
        ("retryCount: 3\ncontinuousResourceCheck: Off", "retry: {count: 3}\nresource_check: first_page"),
        ("resourceCheck: Off\ndebugLogging: On\ntraceLogging: On", "resource_check: never\nlog: trace"),
    ],
)
def test_translates(foundry, own):
    assert sync(ADAPTER + foundry).model_dump() == sync("object: X\n" + own).model_dump()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("sapType: tcode", "`tcode`"),
        ("sapType: remotetable", "needs a `context`"),
        ("freeChars: 0PLANT", "`freeChars` has no counterpart"),
        ("incrementalFeild: A", "Did you mean `incrementalField`?"),
        ("incrementalType: COMBO", "`COMBO`"),
        ("pageSize: many", "pageSize: Write a whole number"),
        ("pageSize: 1\npage_size: 2", "set the same thing"),
        ("bexSettings: {bexMemberLimit: 1}", "at least 2"),
        ("incrementalField: A\nsapType: function", "read in full"),
        ("inputParams: {A: '{x'}", "not valid JSON"),
        ("outputSettingsOverride: {maxFileSize: {type: rows}}", "rows.max"),
    ],
)
def test_refuses_by_name_and_line(keys, words):
    with pytest.raises(ConfigError, match="line 8: ") as caught:
        sync(ADAPTER + keys)
    assert words in str(caught.value)


def test_a_source_definition():
    text = """
    sources:
      ecc:
        type: magritte-sap-source
        url: https://ecc.example.com
        usernamePassword: me:fig:4410
        useTsvFormat: false
        output: {maxFileSize: {type: rows, rows: {max: 5}}}
    """
    source = parse_config(text, Path()).sources["ecc"]
    assert (source.type, source.user, source.password.get_secret_value()) == ("sap", "me", "fig:4410")
    assert source.max_file_size.rows == 5
