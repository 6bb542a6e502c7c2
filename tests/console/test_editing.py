import pytest

from lakemark.console.editing.blocks import patched
from lakemark.console.editing.draft import Draft, SyncEditor
from lakemark.errors import ConfigError, Refused
from lakemark.project import Project
from tests.console.conftest import CONFIG


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HIDDEN", "not-for-the-page")
    (tmp_path / "lakemark.yaml").write_text(CONFIG, "utf-8")
    return tmp_path / "lakemark.yaml"


def save(file, name, edit):
    editor = SyncEditor(file)
    opened = editor.open(name)
    assert "hush" not in opened.text
    editor.save(Draft(name, edit(opened.text), opened.revision))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_the_changed_value_changes(file, line_end):
    before = CONFIG.replace("\n", line_end)
    file.write_bytes(before.encode())
    save(file, "orders", lambda text: patched(text, {"object": "other"}))
    assert file.read_bytes().decode() == before.replace("object: orders  #", "object: other  #")


def test_a_flow_mapping_keeps_its_comment(file):
    save(file, "copy", lambda text: patched(text, {"schedule": "*/5 * * * *", "after": None}))
    expected = "  copy:  # später\n    object: orders\n    activate: manual\n    schedule: '*/5 * * * *'\n"
    assert file.read_text("utf-8").endswith(expected)


def test_a_stale_save_is_refused(file):
    editor = SyncEditor(file)
    opened = editor.open("orders")
    save(file, "orders", lambda text: text + "max_lag: 1h\n")
    with pytest.raises(Refused, match="Someone else"):
        editor.save(Draft("orders", opened.text, opened.revision))


@pytest.mark.parametrize(
    "text",
    [
        "object: orders\non_failure: echo",
        "object: orders\n<<: {on_failure: echo}",
        "object: ${HIDDEN}",
        'object: "\\x24\\ue000HIDDEN\\ue001"',
        "object: *anchor",
        "object: &anchor orders",
        "query: SELECT %hidden% AS x",
    ],
)
def test_no_route_leads_to_on_failure_or_the_environment(file, text):
    with pytest.raises(Refused):
        save(file, "copy", lambda _: text)
    assert file.read_text("utf-8") == CONFIG


def test_a_variable_in_the_defaults_leaves_only_the_schedule_open(file):
    file.write_text(CONFIG.replace("{source: erp}", "{source: erp, filter: 'note=${HIDDEN}'}"), "utf-8")
    save(file, "copy", lambda text: text + "schedule: 1h\n")
    with pytest.raises(Refused, match="environment"):
        save(file, "copy", lambda text: patched(text, {"object": "other"}))


@pytest.mark.parametrize(
    "name", ["$\ue000HIDDEN\ue001", "$\\ue000HIDDEN\\uE001", "$\\U0000e000HIDDEN\\U0000E001"]
)
def test_the_file_has_one_spelling_of_a_variable(file, name):
    file.write_text(CONFIG.replace("${HIDDEN}", name), "utf-8")
    with pytest.raises(ConfigError, match="line 3: The private characters"):
        Project.open(file)


@pytest.mark.parametrize(
    "pattern", ["*", "*.yaml", "LAKEMARK.*", ".env", "*.env", "../x.csv", "/x.csv", "..\\x.csv"]
)
def test_a_file_source_reaches_neither_the_configuration_nor_other_folders(file, pattern):
    file.write_text(CONFIG.replace("sources: {", "sources: {drop: {type: files, path: .}, "), "utf-8")
    editor = SyncEditor(file)
    assert "new" in editor.tried(Draft("new", "source: drop\nobject: '*.csv'\n")).config.syncs
    with pytest.raises((Refused, ConfigError), match=r"configuration|folder"):
        editor.tried(Draft("new", f"source: drop\nobject: '{pattern}'\n"))
