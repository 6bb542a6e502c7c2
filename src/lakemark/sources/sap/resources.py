"""Holding back while the SAP system is short of CPU, memory or work processes."""

import logging
import time
from collections.abc import Callable
from statistics import mean

from lakemark.config.sync import SyncConfig
from lakemark.errors import PassingFault, SourceError
from lakemark.sources.protocol import Notice
from lakemark.sources.sap.rfc.connection import Values, records
from lakemark.sources.sap.system import System

log = logging.getLogger(__name__)

_WAITING = 2
_UNCHECKED = Notice(
    "SAP does not allow every resource check, so its load was not fully watched. Give the user S_RFC for "
    "TH_WPINFO, GET_CPU_ALL and GET_MEM_ALL, or set `resource_check: never`."
)


class ResourceCheck:
    def __init__(self, system: System, sync: SyncConfig) -> None:
        self._system, self._limits = system, system.config.limits
        self._when, self._retry = sync.resource_check, sync.retry
        self._passed = False
        self._refused: set[str] = set()

    def before_page(self, _page_number: int = 0) -> list[Notice]:
        """Returns once there is room, or raises when the retries are used up."""
        if self._when == "every_page" or (self._when == "first_page" and not self._passed):
            self._wait()
            self._passed = True
        return self.notices

    @property
    def notices(self) -> list[Notice]:
        return [_UNCHECKED] if self._refused else []

    def _wait(self) -> None:
        # Waiting here keeps the pages already read, which a retry of the whole run would not.
        retries = self._retry.count
        while shortage := self._shortage():
            if not retries:
                raise SourceError(
                    f"SAP is short of resources: {shortage}.",
                    "Run again later, raise `retry`, or change the source's `limits`.",
                )
            log.info("Waiting %g s, since %s", self._retry.delay, shortage)
            time.sleep(self._retry.delay)
            retries -= 1

    def _shortage(self) -> str | None:
        return (
            self._ask("TH_WPINFO", "WPLIST", self._processes)
            or self._ask("GET_CPU_ALL", "TF_CPU_ALL", self._cpu)
            or self._ask("GET_MEM_ALL", "TF_MEM_ALL", self._memory)
        )

    def _ask(self, function: str, table: str, judge: Callable[[list[Values]], str | None]) -> str | None:
        if function in self._refused:
            return None
        try:
            if rows := records(self._system.call(function, **{table: []}), table):
                return judge(rows)
        except PassingFault:
            raise
        except (SourceError, KeyError, ValueError, ZeroDivisionError) as error:
            log.debug("No resource check by %s: %s", function, error)
        self._refused.add(function)
        return None

    def _processes(self, rows: list[Values]) -> str | None:
        free = sum(row["WP_TYP"] == "DIA" and int(row["WP_ISTATUS"]) == _WAITING for row in rows)
        least = self._limits.free_dialog_processes
        return f"{free} dialog work processes are free, and {least} must be" if free < least else None

    def _cpu(self, rows: list[Values]) -> str | None:
        load = mean(float(row["USR_TOTAL"]) + float(row["SYS_TOTAL"]) for row in rows) / 100
        return f"CPU load is {load:.0%}, over {self._limits.cpu:.0%}" if load > self._limits.cpu else None

    def _memory(self, rows: list[Values]) -> str | None:
        free = min(float(row["FREE_MEM"]) / float(row["PHYS_MEM"]) for row in rows)
        least = self._limits.free_memory
        return f"{free:.0%} of memory is free, under {least:.0%}" if free < least else None
