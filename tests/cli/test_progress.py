from lakemark.cli import progress
from lakemark.cli.bars import Bars
from lakemark.results import Progress


def test_lines_are_few_and_tell_rate_and_time_left(monkeypatch, capsys):
    lines = progress.Lines()
    for second in range(7):
        monkeypatch.setattr(progress.time, "monotonic", lambda second=second: second)
        lines.show(Progress("orders", "reading", second * 1000, 65_000))
    assert capsys.readouterr().err == "orders: reading\norders: reading 5,000 rows, 1,000 rows/s, 60s left\n"


def test_bars_show_the_syncs_that_reported_last():
    bars = Bars()
    for number in range(20):
        bars.show(Progress(f"s{number}", "reading", 5, 10))
    bars.show(Progress("s19", "activating", 0))
    assert [task.description for task in bars.tasks] == [f"s{number}" for number in range(12, 20)]
    assert (bars.tasks[-1].fields["step"], bars.tasks[-1].total) == ("activating", None)
