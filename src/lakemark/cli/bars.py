"""Progress bars. Only a terminal pays for importing Rich."""

from threading import Lock

from rich import progress as rich
from rich.console import Console

from lakemark.cli.progress import Pace
from lakemark.results import Progress

_MOST_BARS = 8


class Bars(rich.Progress):
    """One bar for each of the syncs that reported last."""

    def __init__(self) -> None:
        super().__init__(
            rich.SpinnerColumn(),
            rich.TextColumn("{task.description}", style="bold", markup=False),
            rich.TextColumn("{task.fields[step]}", markup=False),
            rich.BarColumn(bar_width=20),
            rich.TextColumn("{task.fields[pace]}", style="dim"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._bars: dict[str, tuple[rich.TaskID, Pace]] = {}
        self._showing = Lock()

    def show(self, progress: Progress) -> None:
        with self._showing:
            bar = self._bars.pop(progress.sync, None)
            if bar and bar[1].first.step != progress.step:
                self.remove_task(bar[0])
                bar = None
            bar = bar or (
                self.add_task(progress.sync, total=None, step=progress.step, pace=""),
                Pace(progress),
            )
            self._bars[progress.sync] = task, pace = bar
            self.update(task, completed=progress.rows, total=progress.total, pace=pace.describe(progress))
            if len(self._bars) > _MOST_BARS:
                self.remove_task(self._bars.pop(next(iter(self._bars)))[0])
