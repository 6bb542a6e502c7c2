"""What a configuration asks of the scheduler: the order of its syncs, and their times."""

from lakemark.project import Project
from lakemark.scheduling.queue import Job, Kind
from lakemark.scheduling.times import Schedule


class Outline:
    """Making one raises ConfigError if the project cannot be scheduled."""

    def __init__(self, project: Project) -> None:
        self.project, config = project, project.config
        self.needs = project.dependencies()
        order = list(self.needs)
        self.followers: dict[str, list[str]] = {name: [] for name in order}
        #: In the order in which they start if they fall due together.
        self.schedules: list[tuple[Kind, str, Schedule]] = []
        self._places = {name: place for place, name in enumerate(order)}
        self._upstream: dict[str, frozenset[str]] = {}
        self._driven: set[str] = set()
        self._tables_of_source: dict[str, set[str]] = {}
        for name in order:
            sync, needs = config.syncs[name], self.needs[name]
            for need in needs:
                self.followers[need].append(name)
            self._upstream[name] = frozenset(map(config.table_of, needs)).union(
                *(self._upstream[need] for need in needs)
            )
            self._tables_of_source.setdefault(sync.source, set()).add(config.table_of(name))
            if sync.schedule or not self._driven.isdisjoint(needs):
                self._driven.add(name)
            if sync.schedule:
                self.schedules.append(("run", name, Schedule(sync.schedule, config.time_zone, name)))
            if sync.activate.when not in ("auto", "manual"):
                schedule = Schedule(sync.activate.when, config.time_zone, name)
                self.schedules.append(("activation", name, schedule))

    def job(self, kind: Kind, name: str) -> Job:
        config = self.project.config
        job = Job(kind, name, config.table_of(name), self._places[name], self._upstream[name])
        source = config.syncs[name].source
        if kind == "run" and source in config.sources:
            job.source, job.limit = source, config.sources[source].connections
            # One long load must not keep all the source's other syncs waiting.
            job.share = max(1, job.limit // 2) if len(self._tables_of_source[source]) > 1 else job.limit
        return job

    def with_prerequisites(self, name: str) -> list[str]:
        """The sync, and those that its `after` names and that nothing else would ever start."""
        found = [name]
        for each in found:
            after = self.project.config.syncs[each].after
            found += [need for need in after if need not in self._driven and need not in found]
        return found
