import logging
import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import ray

from lakemark.errors import ConfigError, LakemarkError, PassingFault
from lakemark.redaction import register_secret
from lakemark.runs.journal import journal
from lakemark.runs.ray_executor import RayExecutor
from lakemark.sources.protocol import Outgrown
from tests.runs.ray_cluster import two_nodes
from tests.s3_server import start_s3
from tests.servers import execute
from tests.small_erp import SmallErp, run, slice_finely, stored, tuples


def unheeded(rows):
    pass


@pytest.fixture
def small_slices(monkeypatch):
    slice_finely(monkeypatch)


def change_log(project):
    return tuples(project.table("items").changes(), "_request", "_record", "_mode", "id", "amount")


class TestOnTwoNodes:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def cluster(cls):
        with two_nodes() as cluster:
            yield cluster

    def test_results_keep_their_order_and_the_limit_holds_across_nodes(self, tmp_path):
        def task(number, tick):
            start = time.time()
            (tmp_path / str(number)).touch()
            # The first two meet, however long a worker takes to start.
            while len(list(tmp_path.iterdir())) < 2 and time.time() < start + 60:
                time.sleep(0.01)
            time.sleep(0.2 if number % 2 else 0.1)
            tick(number)
            return number, ray.get_runtime_context().get_node_id(), start, time.time()

        ticks = []
        results = RayExecutor().run([partial(task, number) for number in range(8)], 2, ticks.append)
        numbers, nodes, starts, ends = zip(*results, strict=True)
        assert numbers == tuple(range(8))
        assert len(set(nodes)) == 2
        assert (
            max(sum(start <= at < end for start, end in zip(starts, ends, strict=True)) for at in starts) == 2
        )
        assert sum(ticks) == sum(numbers)

    @pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
    def test_the_cluster_keeps_to_loopback_and_runs_no_reporting_server(self, cluster):
        import psutil  # Ray brings it along.

        assert RayExecutor().run([lambda tick: 1], None, unheeded) == [1]
        assert "dashboard" not in cluster.head_node.all_processes
        ours = [
            each.process.pid for node in cluster.list_all_nodes() for [each] in node.all_processes.values()
        ]
        processes = [
            process for pid in ours for process in (psutil.Process(pid), *psutil.Process(pid).children())
        ]
        ends = {
            end.ip
            for each in processes
            for link in each.net_connections()
            for end in (link.laddr, link.raddr)
            if end
        }
        assert ends
        assert ends <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

    def test_the_result_equals_that_of_threads(self, tmp_path, small_slices, monkeypatch):
        erp, progress = SmallErp(tmp_path, 4000), []
        with start_s3() as s3:
            # The nodes were started without these credentials.
            on_ray, on_threads = (
                erp.project(lake, deletes="always") for lake in (s3.use(monkeypatch), tmp_path / "lake")
            )
            for change in (
                "",
                "UPDATE items SET amount = 0, version = 1 WHERE id % 7 = 0; DELETE FROM items WHERE id = 5",
            ):
                erp.execute(change)
                run(on_ray, engine="ray", progress=progress.append)
                run(on_threads)
                assert stored(on_ray) == stored(on_threads) == erp.rows()
                assert change_log(on_ray) == change_log(on_threads)
        assert max(each.rows for each in progress if each.step == "reading") == 4000
        assert "activating" in {each.step for each in progress}

    def test_postgres_is_read_in_one_snapshot(self, tmp_path, postgres_url, small_slices):
        def change_meanwhile(progress):
            if progress.step == "reading":
                execute(postgres_url, "UPDATE items SET amount = 1")

        execute(
            postgres_url,
            "CREATE TABLE items AS SELECT i AS id, 'x' AS name, 0 AS amount FROM generate_series(1, 4000) i",
            "ALTER TABLE items ADD PRIMARY KEY (id)",
            "ANALYZE items",
        )
        project = SmallErp(tmp_path, 1).project(tmp_path / "lake", postgres_url, incremental=None)
        run(project, engine="ray", progress=change_meanwhile)
        assert stored(project) == [(number, "x", 0) for number in range(1, 4001)]

    def test_workers_killed_after_writing_change_nothing(self, tmp_path, small_slices, monkeypatch):
        def doomed(task, mark, tick):
            result = task(tick)
            if not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        def run_with_a_kill(executor, tasks, limit, tick):
            first = tasks[0]
            mark = tmp_path / f"killed-in-{type(first).__name__}"
            return run_tasks(executor, [partial(doomed, first, mark), *tasks[1:]], limit, tick)

        run_tasks = RayExecutor.run
        monkeypatch.setattr(RayExecutor, "run", run_with_a_kill)
        erp = SmallErp(tmp_path, 3000)
        on_ray, on_threads = (erp.project(tmp_path / lake, deletes="never") for lake in ("ray", "threads"))
        for _ in range(2):
            erp.change("id % 10 = 0")
            run(on_ray, engine="ray")
            run(on_threads)
        assert {"killed-in-ResumableSlice", "killed-in-ActivateRange"} <= {
            path.name for path in tmp_path.iterdir()
        }
        assert stored(on_ray) == erp.rows()
        assert change_log(on_ray) == change_log(on_threads)

    def test_progress_comes_while_a_task_runs_and_is_not_counted_twice(self, tmp_path):
        def task(tick):
            tick(10)
            if not (tmp_path / "ticked").exists():
                while not (tmp_path / "ticked").exists():
                    time.sleep(0.05)
                os.kill(os.getpid(), signal.SIGKILL)
            tick(5)

        ticks = []
        RayExecutor().run(
            [task], None, lambda rows: (ticks.append(rows), rows and (tmp_path / "ticked").touch())
        )
        assert [rows for rows in ticks if rows] == [10, 5]

    def test_a_task_that_always_kills_its_worker_is_given_up(self, monkeypatch, capfd):
        monkeypatch.setattr("lakemark.runs.ray_executor._ATTEMPTS", 2)
        with pytest.raises(LakemarkError, match="lost its Ray worker 2 times"):
            RayExecutor().run([lambda tick: os.kill(os.getpid(), signal.SIGKILL)], None, unheeded)
        time.sleep(0.2)
        assert not capfd.readouterr().out

    @pytest.mark.parametrize(
        "error",
        [PassingFault("Busy.", "Wait."), Outgrown("Wider.", "", ("column",)), FileNotFoundError(2, "gone")],
        ids=lambda error: type(error).__name__,
    )
    def test_an_error_comes_back_as_itself(self, error):
        def task(tick):
            raise error

        with pytest.raises(type(error)) as caught:
            RayExecutor().run([task], None, unheeded)
        assert (type(caught.value), str(caught.value), vars(caught.value)) == (
            type(error),
            str(error),
            vars(error),
        )

    def test_a_failure_is_raised_once_the_other_tasks_have_ended(self, tmp_path):
        def endless(tick):
            (tmp_path / "started").touch()
            try:
                while True:
                    tick(1)
                    time.sleep(0.05)
            finally:
                time.sleep(0.5)
                (tmp_path / "ended").touch()

        def failing(tick):
            while not (tmp_path / "started").exists():
                time.sleep(0.05)
            raise PassingFault("Broke off.")

        with pytest.raises(PassingFault):
            RayExecutor().run([endless, failing, lambda tick: (tmp_path / "third").touch()], 2, unheeded)
        assert {path.name for path in tmp_path.iterdir()} == {"started", "ended"}

    def test_secrets_stay_hidden_on_workers(self, cluster):
        def task(password, tick):
            register_secret(token := password[::-1])
            logging.getLogger("lakemark.sources").warning("logon with %s gave %s", password, token)
            raise KeyError(f"{password} {token}")

        register_secret(password := "correct-horse-battery")
        with journal("debug") as lines, pytest.raises(RuntimeError, match=r"^KeyError: '\*\*\* \*\*\*'$"):
            RayExecutor().run([partial(task, password)], None, unheeded)
        assert lines[0] == "logon with *** gave ***"
        logs = Path(cluster.head_node.get_logs_dir_path()).rglob("*.*")
        written = "".join(lines) + "".join(
            path.read_text(errors="replace") for path in logs if path.is_file()
        )
        assert password not in written
        assert password[::-1] not in written

    def test_a_worker_that_lacks_a_package_is_named(self):
        class NeedsDriver:
            def __reduce__(self):
                return __import__, ("a_missing_driver",)

        with pytest.raises(LakemarkError, match=r"a_missing_driver.*on every node"):
            RayExecutor().run([NeedsDriver()], None, unheeded)

    def test_the_tasks_of_a_lost_node_move_to_the_other(self, cluster, tmp_path):
        def task(tick):
            tick(1)
            while not (tmp_path / "lost").exists():
                time.sleep(0.05)
            return ray.get_runtime_context().get_node_id()

        def lose_the_node(rows):
            ticks.append(rows)
            if sum(ticks) == 4 and cluster.worker_nodes:
                cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=True)
                (tmp_path / "lost").touch()

        ticks = []
        assert RayExecutor().run([task] * 4, None, lose_the_node) == [cluster.head_node.node_id] * 4


def test_without_a_cluster_the_command_starts_ray_itself(tmp_path, monkeypatch):
    erp = SmallErp(tmp_path, 10)
    project = erp.project(tmp_path / "lake")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    command = [sys.executable, "-m", "lakemark", "run", "--engine", "ray"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    # Ray says where it has put a new user's token, and nothing else.
    assert all("auth_token" in line for line in done.stderr.lower().splitlines() if "ray" in line)
    assert stored(project) == erp.rows()


def test_a_cluster_that_is_not_there_is_named_at_once(monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address := f"127.0.0.1:{unheard.getsockname()[1]}")
        with pytest.raises(LakemarkError, match=f"{address}.*refused"):
            RayExecutor()
        monkeypatch.setenv("RAY_ADDRESS", f"ray://{address}")
        with pytest.raises(ConfigError, match="ray job submit"):
            RayExecutor()
