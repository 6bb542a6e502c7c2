import json
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from statistics import median

import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from werkzeug.wrappers import Response

from lakemark.errors import ConfigError
from lakemark.lake import cloud_access
from lakemark.lake.object_storage import ObjectStorage
from lakemark.redaction import redact
from tests.s3_server import SECRET, start_s3
from tests.small_erp import SmallErp, run, slice_finely, stored, tuples

COMMIT = r"/items/_delta_log/\d+\.json"
LOG_COMMIT = r"/items__changelog/_delta_log/\d+\.json"
ENTRY = "/entries/"


@pytest.fixture(scope="module")
def s3():
    with start_s3() as server:
        yield server


@pytest.fixture
def bucket(s3, monkeypatch):
    return s3.use(monkeypatch)


@pytest.fixture
def lake(bucket):
    return f"{bucket}/lake"


@pytest.fixture
def erp(tmp_path):
    return SmallErp(tmp_path, 200)


@pytest.fixture
def small_slices(monkeypatch):
    slice_finely(monkeypatch)


def once(s3, method, pattern, action):
    """Let `action` see the first such request before the server does."""
    first = threading.Lock()

    def intercept(request):
        if (
            request.method == method
            and re.search(pattern, request.full_path)
            and first.acquire(blocking=False)
        ):
            return action(request)
        return None

    s3.intercept = intercept


def overtaken(s3, method, pattern, slow, quick):
    """Hold `slow` at a request while `quick` runs from start to end. Gives the result of `slow`."""
    reached, go_on = threading.Event(), threading.Event()

    def pause(request):
        reached.set()
        go_on.wait(60)

    once(s3, method, pattern, pause)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(slow)
        try:
            assert reached.wait(30)
            quick()
        finally:
            go_on.set()
        return waiting.result()


def as_any_reader_sees(lake, table, *columns):
    delta = DeltaTable(f"{lake}/{table}", storage_options=ObjectStorage(lake).delta_options())
    return sorted(tuples(pa.RecordBatchReader.from_stream(delta.scan()), *columns))


def assert_in_step(erp, lake, changes):
    """The table equals the source, and each change is in the log once."""
    assert as_any_reader_sees(lake, "items", "id", "name", "amount") == erp.rows()
    modes = as_any_reader_sees(lake, "items__changelog", "_mode")
    assert modes == [("",)] * changes + [("N",)] * len(erp.rows()) + [("X",)] * changes


# Files


def test_files_keep_their_names_and_bytes(lake):
    storage = pickle.loads(pickle.dumps(ObjectStorage(lake)))
    names = ["a/plain.csv", "a/Übersicht 100% #1+[x]=&%20.csv", "a/b/deep", "ab/beside"]
    for name in names:
        storage.write(name, pa.py_buffer(name.encode()))
    storage.link(names[1], "copy")
    assert sorted(file.path for file in storage.list("a")) == sorted(names[:3])
    assert [storage.stat(file.path).tag for file in storage.list()] == [file.tag for file in storage.list()]
    assert storage.read("copy").to_pybytes() == names[1].encode()
    assert [storage.read(names[0], *span).to_pybytes() for span in ((2,), (2, 5), (2, 0))] == [
        b"plain.csv",
        b"plain",
        b"",
    ]
    assert sorted(storage.folders("")) == ["a", "ab"]
    storage.delete(["copy", "never there"])
    storage.delete_folder("a")
    assert [file.path for file in storage.list()] == ["ab/beside"]
    assert storage.stat("copy") is None
    for action in (storage.read, storage.open, lambda path: storage.link(path, "other")):
        with pytest.raises(FileNotFoundError, match=f"{lake}/copy"):
            action("copy")


def test_a_large_file_is_read_in_the_parts_asked_for(lake):
    storage, data = ObjectStorage(lake), os.urandom(3_000_000)
    storage.write("large", data)
    with storage.open("large", whole_bytes=1000) as file:
        assert file.size() == len(data)
        assert file.read_at(10, len(data) - 4) == data[-4:]
        file.seek(5)
        assert file.read(2_000_000) + file.read() == data[5:]


def test_a_file_source_loads_new_and_changed_objects(s3, bucket, erp, tmp_path):
    drop = ObjectStorage(f"{bucket}/drop")
    s3.put(f"{bucket}/drop/")
    s3.put(f"{bucket}/drop/empty-folder/")
    drop.write("März 1.csv", b"id;name;amount\n1;a;10\n2;b;20\n")
    source = {"type": "files", "path": f"{bucket}/drop/"}
    project = erp.project(tmp_path / "lake", source, object="*", incremental=None, key=["id"])
    assert run(project).inserted == 2
    s3.requests.clear()
    assert run(project).read == 0
    assert not [path for _, path in s3.requests if ".csv" in path]
    drop.write("März 1.csv", b"id;name;amount\n1;a;11\n2;b;20\n")
    drop.write("März 2.csv", b"id;name;amount\n3;c;30\n")
    run(project)
    assert stored(project) == [(1, "a", 11), (2, "b", 20), (3, "c", 30)]


# A table's life


def test_load_change_query_roll_back_and_maintain(bucket, erp):
    lake = f"{bucket}/our lake/größe"
    project = erp.project(lake)
    run(project)
    before = erp.rows()
    erp.change("id <= 3")
    assert run(project).updated == 3
    assert project.tables() == ["items"]
    query = "SELECT (SELECT sum(amount) FROM items)::INT AS total, count(*) AS images FROM items__changelog"
    assert tuples(project.sql(query), "total", "images") == [(sum(row[2] for row in erp.rows()), 206)]
    table = project.table("items")
    table.rollback(table.requests()[-2].request)
    assert stored(project) == before
    assert run(project).updated == 3
    [upkeep] = project.maintain(purge=True)
    assert upkeep.files_after < upkeep.files_before
    assert len([file for file in ObjectStorage(lake).list("items") if "_delta_log" not in file.path]) == 1
    assert stored(project) == erp.rows()
    assert not [file for file in ObjectStorage(lake).list() if "/staging/" in file.path]


def test_a_query_that_stops_early_lets_the_process_end(s3, lake, erp):
    def slowly(request):
        time.sleep(0.1 if ".parquet" in request.path else 0)

    values = pa.array(np.random.default_rng(0).integers(0, 2**60, 1_000_000))
    erp.project(lake).table("large").load(pa.table({"value": values}))
    s3.intercept = slowly
    command = [sys.executable, "-m", "lakemark", "sql", "--json", "FROM large LIMIT 2"]
    done = subprocess.run(command, cwd=erp.folder, capture_output=True, timeout=30, check=True)
    assert len(json.loads(done.stdout)) == 2


def test_requests_are_few_and_do_not_grow_with_age(s3, lake, erp):
    def requests_of_a_run():
        s3.requests.clear()
        run(erp.project(lake))
        # A listing from the log's start would take another request for each thousand versions.
        assert not [path for _, path in s3.requests if re.search("prefix=[^&]*_delta_log%2F$", path)]
        return len(s3.requests)

    run(erp.project(lake))
    idle, small = [], []
    for _ in range(22):
        erp.change()
        small.append(requests_of_a_run())
        idle.append(requests_of_a_run())
    assert median(idle) <= 25
    # The count rises between two checkpoints of the Delta log, ten commits apart. Some runs also do upkeep.
    assert min(small[-7:]) <= min(small[8:15])
    assert median(small) <= 70


# Racing writers


@pytest.mark.parametrize("is_first", [True, False], ids=["first load", "later load"])
@pytest.mark.parametrize("step", [ENTRY, COMMIT], ids=["before its entry", "at its commit"])
def test_of_two_writers_the_slower_changes_nothing(s3, lake, erp, is_first, step):
    if not is_first:
        run(erp.project(lake))
        erp.change()
    [result] = overtaken(s3, "PUT", step, erp.project(lake).run, lambda: run(erp.project(lake)))
    assert (result.status, result.exit_status) == ("held", 4), result.error
    assert_in_step(erp, lake, 0 if is_first else 1)


def test_a_first_load_that_ends_while_another_starts_is_no_deleted_table(s3, lake, erp):
    step = "/items__changelog/_delta_log"
    [result] = overtaken(s3, "GET", step, erp.project(lake).run, lambda: run(erp.project(lake)))
    assert (result.status, result.inserted) == ("ok", 0), result.error
    assert_in_step(erp, lake, 0)


def test_a_writer_that_is_overtaken_after_its_commit_has_succeeded(s3, lake, erp):
    run(erp.project(lake))
    erp.change()
    overtaken(
        s3, "PUT", LOG_COMMIT, lambda: run(erp.project(lake)), lambda: (erp.change(), run(erp.project(lake)))
    )
    assert_in_step(erp, lake, 2)


@pytest.mark.parametrize("step", [ENTRY, COMMIT], ids=["before its entry", "at its commit"])
def test_a_purge_does_not_free_a_version_for_a_slow_writer(s3, lake, erp, step):
    def quick():
        run(erp.project(lake))
        erp.project(lake).maintain(purge=True)

    run(erp.project(lake))
    erp.change()
    [result] = overtaken(s3, "PUT", step, erp.project(lake).run, quick)
    assert result.status == "held", result.error
    assert_in_step(erp, lake, 1)


def test_a_writer_whose_slices_the_winner_cleared_away_is_told_so(s3, lake, tmp_path, small_slices):
    erp = SmallErp(tmp_path, 3000)
    [result] = overtaken(
        s3, "PUT", "/items/\\w+.parquet", erp.project(lake).run, lambda: run(erp.project(lake))
    )
    assert any("/resume/" in path for method, path in s3.requests if method == "PUT")
    assert result.status == "held", result.error
    assert_in_step(erp, lake, 0)


def test_a_long_load_keeps_its_slices_when_another_begins(s3, lake, tmp_path, small_slices):
    def begin_and_fail():
        once(s3, "PUT", r"/resume/.*\.parquet", refusal(403, "AccessDenied", "No."))
        assert "AccessDenied" in erp.project(lake, filter="id>0").run()[0].error

    erp = SmallErp(tmp_path, 3000)
    overtaken(s3, "PUT", r"/items/\w+\.parquet", lambda: run(erp.project(lake)), begin_and_fail)
    assert_in_step(erp, lake, 0)


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_a_commit_whose_reply_is_lost_counts_once(s3, lake, erp, is_overtaken):
    def lose_reply(request):
        s3.forward(request)
        if is_overtaken:
            erp.change()
            run(erp.project(lake))
        return Response(status=503)

    run(erp.project(lake))
    erp.change()
    once(s3, "PUT", COMMIT, lose_reply)
    assert run(erp.project(lake)).updated == 1
    assert_in_step(erp, lake, 1 + is_overtaken)


def test_a_store_that_ignores_conditions_is_refused(s3, lake, erp):
    s3.intercept = lambda request: request.environ.pop("HTTP_IF_NONE_MATCH", None) and None
    [result] = erp.project(lake).run()
    assert "ignores conditional writes" in result.error
    assert not ObjectStorage(lake).list("items")


# Kills


@pytest.mark.parametrize(
    ("is_first", "step", "is_committed"),
    [(True, ENTRY, False), (True, COMMIT, True), (False, ENTRY, False), (False, COMMIT, True)],
)
def test_a_killed_run_leaves_the_old_table_or_the_new(s3, lake, erp, is_first, step, is_committed):
    def kill(request):
        response = s3.forward(request)
        process.kill()
        process.wait()
        return response

    project, before = erp.project(lake), erp.rows()
    if not is_first:
        run(project)
        erp.change()
    once(s3, "PUT", step, kill)
    process = subprocess.Popen([sys.executable, "-m", "lakemark", "run"], cwd=erp.folder)
    assert process.wait(60) == -signal.SIGKILL
    if is_committed or not is_first:
        assert as_any_reader_sees(lake, "items", "id", "name", "amount") == (
            erp.rows() if is_committed else before
        )
    assert bool(run(project).read) != is_committed
    assert_in_step(erp, lake, 0 if is_first else 1)


def test_upkeep_removes_what_a_lost_run_left_once_it_is_old(s3, lake, erp, monkeypatch):
    storage, project = ObjectStorage(lake), erp.project(lake)
    run(project)
    left = [f"_lakemark/tables/items/{folder}/dead/a.arrow" for folder in ("staging", "resume")]
    for path in (left := [*left, "items/orphan.parquet"]):
        storage.write(path, b"rows")
    project.maintain(purge=True)
    assert all(map(storage.stat, left))
    s3.age(lake, timedelta(hours=2))
    project.maintain(purge=True)
    assert not any(map(storage.stat, left))
    assert_in_step(erp, lake, 0)


# Credentials and errors


def refusal(status, code, message):
    echo = f"<CanonicalRequest>x-amz-security-token:echoed-token {SECRET}</CanonicalRequest>"
    return lambda request: Response(
        f"<Error><Code>{code}</Code><Message>{message}</Message>{echo}</Error>", status
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (
            refusal(403, "SignatureDoesNotMatch", "Check your key."),
            "refused these credentials (SignatureDoesNotMatch",
        ),
        (refusal(400, "ExpiredToken", "The provided token has expired."), "token has expired"),
        (refusal(404, "NoSuchBucket", "No such bucket."), "bucket or container does not exist"),
        (refusal(301, "PermanentRedirect", "Use another endpoint."), "AWS_REGION"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(s3, lake, erp, answer, cause):
    s3.intercept = answer
    [result] = erp.project(lake).run()
    assert cause in result.error
    assert lake in result.error
    assert not re.search(f"echoed-token|{re.escape(SECRET)}|\n", result.error)


def test_a_busy_store_is_asked_again(s3, lake, erp):
    once(s3, "PUT", ENTRY, refusal(503, "SlowDown", "Reduce your request rate."))
    assert run(erp.project(lake)).inserted == 200


def test_an_endpoint_that_is_down_or_unencrypted_is_named(lake, erp, monkeypatch):
    monkeypatch.setitem(cloud_access._RETRIES, "max_retries", 0)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", url := f"http://127.0.0.1:{unheard.getsockname()[1]}")
        assert f"{url} cannot be reached (Connection refused)" in erp.project(lake).run()[0].error
        monkeypatch.delenv("AWS_ALLOW_HTTP")
        assert "AWS_ALLOW_HTTP=true" in erp.project(lake).run()[0].error


def test_missing_credentials_are_named(s3, lake, erp, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    s3.requests.clear()
    with pytest.raises(ConfigError, match="no credentials for S3"):
        ObjectStorage(lake)
    assert not s3.requests
    # The fixture has pointed the metadata service's address at the test server.
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    assert "no credentials are set" in erp.project(lake).run()[0].error


def test_a_profile_serves_files_and_commits(s3, lake, erp, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text(
        "[erp]\naws_access_key_id = PROFILEKEY\naws_secret_access_key = profile-secret\n"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "erp")
    signers = set()
    s3.intercept = lambda request: signers.add(request.headers["Authorization"].split("=")[1].split("/")[0])
    assert run(erp.project(lake)).inserted == 200
    assert signers == {"PROFILEKEY"}
    monkeypatch.setenv("AWS_PROFILE", "misspelt")
    assert "(misspelt) could not be found" in erp.project(lake).run()[0].error


def test_a_pickled_copy_keeps_the_endpoint_and_keys(s3, lake, monkeypatch):
    pickled = pickle.dumps(ObjectStorage(lake))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "another")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{s3.url}/elsewhere")
    signers = []
    s3.intercept = lambda request: signers.append((request.path, request.headers["Authorization"]))
    pickle.loads(pickled).write("file", b"x")
    [(path, signer)] = signers
    assert path == f"{lake.removeprefix('s3:/')}/file"
    assert "=testing/" in signer


def test_an_azure_connection_string_is_understood_and_hidden(s3, bucket, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AZURE_")]:
        monkeypatch.delenv(name)
    string = (
        f"AccountName=erp;BlobEndpoint={s3.url}/erp;SharedAccessSignature=sv=2024&sig=very-secret-signature"
    )
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", string)
    monkeypatch.setenv("AZURE_ALLOW_HTTP", "true")
    s3.intercept = lambda request: Response(status=403)
    with pytest.raises(PermissionError) as caught:
        ObjectStorage("az://container/lake").read("file")
    assert s3.requests[-1] == ("GET", "/erp/container/lake/file?sv=2024&sig=very-secret-signature")
    assert "sig=" not in str(caught.value)
    assert redact("very-secret-signature") == "***"


@pytest.mark.parametrize(
    "address", ["ftp://host/x", "s3://", "s3://key:hunter2@bucket/x", "az://c/x?sig=hunter2"]
)
def test_a_wrong_address_is_refused_without_being_shown(address):
    with pytest.raises(ConfigError, match="s3://bucket/folder") as caught:
        ObjectStorage(address)
    assert "hunter2" not in str(caught.value)
