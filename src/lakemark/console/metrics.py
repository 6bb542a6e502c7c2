"""`/metrics`, for Prometheus. Gauges come from the lake; counters count what this process did."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response

from lakemark.console.board import Board
from lakemark.results import RunResult
from lakemark.scheduling.queue import Job
from lakemark.scheduling.scheduler import Scheduler

#: Half of the time that Prometheus allows a scrape.
_PATIENCE = 5
_GAUGES = {
    "failed": "1 if the last run failed.",
    "late": "1 if the lag is beyond max_lag.",
    "running": "1 while this server runs the sync.",
    "lag_seconds": "Time since the last successful run began.",
    "last_run_seconds": "How long the last run took.",
    "next_run_timestamp_seconds": "When the schedule next falls due.",
    "table_rows": "Rows in the sync's table.",
    "waiting_requests": "Requests of the table that wait for activation.",
    "diverted_rows": "Rows on the error stack.",
}


class Metrics:
    def __init__(self, scheduler: Scheduler, board: Board) -> None:
        self._scheduler, self._board = scheduler, board
        registry = self._registry = CollectorRegistry()
        self._jobs = {
            kind: Counter(f"lakemark_{kind}s", f"{what} by outcome.", ["sync", "status"], registry=registry)
            for kind, what in (("run", "Runs"), ("activation", "Scheduled activations"))
        }
        self._rows = Counter("lakemark_rows", "Rows read and changed.", ["sync", "change"], registry=registry)
        registry.register(self)
        scheduler.listeners.append(self._count)

    def respond(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"Content-Type": content_type})

    def collect(self) -> Iterator[Metric]:
        scheduler, readings = self._scheduler, self._board.readings(_PATIENCE)
        gauges = {
            name: GaugeMetricFamily(f"lakemark_sync_{name}", meaning, labels=["sync", "table"])
            for name, meaning in _GAUGES.items()
        }
        running = {job.sync for job in scheduler.queue.jobs() if job.running}
        times = scheduler.next_times()
        for name, sync in scheduler.project.config.syncs.items():
            if (reading := readings.get(name)) is None:
                continue
            status, due = reading.status, times.get(("run", name))
            values = {
                "failed": status.status == "failed",
                "late": reading.is_late(sync.max_lag),
                "running": name in running,
                "lag_seconds": reading.lag,
                "last_run_seconds": reading.recent[-1][3] if reading.recent else None,
                "next_run_timestamp_seconds": due.timestamp() if due else None,
                "table_rows": status.rows,
                "waiting_requests": status.waiting,
                "diverted_rows": status.diverted,
            }
            for gauge, value in values.items():
                if value is not None:
                    gauges[gauge].add_metric([name, status.table], value)
        yield from gauges.values()
        yield GaugeMetricFamily(
            "lakemark_config_valid", "0 while the file has a mistake.", value=scheduler.problem is None
        )

    def _count(self, job: Job, result: RunResult) -> None:
        self._jobs[job.kind].labels(job.sync, result.status).inc()
        for change in ("read", "inserted", "updated", "deleted"):
            self._rows.labels(job.sync, change).inc(getattr(result, change))
