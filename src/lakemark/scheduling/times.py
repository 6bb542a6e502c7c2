"""When a schedule next falls due."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from apscheduler.triggers.base import BaseTrigger
from cronsim import CronSim, CronSimError

from lakemark.config.values import is_duration, parse_duration
from lakemark.errors import ConfigError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Schedule(BaseTrigger):  # type: ignore[misc]
    """Cron text is read by cronsim, since APScheduler's own reader numbers the weekdays unlike cron."""

    def __init__(self, text: str, zone: str, owner: str) -> None:
        self.text, self.zone = text, ZoneInfo(zone)
        self.interval = parse_duration(text) if is_duration(text) else None
        if self.interval is not None and self.interval.total_seconds() < 1:
            raise ConfigError(f"The schedule of `{owner}` is shorter than a second.", "Write `1s` or more.")
        try:
            self.after(datetime.now(UTC))
        except (CronSimError, StopIteration):
            raise ConfigError(
                f"The schedule `{text}` of `{owner}` names no time that will come.",
                "Write minute, hour, day, month and weekday, such as `0 2 * * *`.",
            ) from None

    def after(self, moment: datetime) -> datetime:
        if self.interval:
            return moment + self.interval
        times = CronSim(_NICKNAMES.get(self.text, self.text), moment.astimezone(self.zone))
        # Compared in UTC, because two times of one zone compare by the wall clock, which repeats in autumn.
        return next(due for time in times if (due := time.astimezone(UTC)) > moment)

    def first(self, last_run: datetime | None, now: datetime) -> datetime:
        """However many times were missed since `last_run`, they come to one, which is `now`."""
        if last_run is None:
            return now if self.interval else self.after(now)
        return max(now, self.after(min(last_run, now)))

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        due = self.after((previous_fire_time or now).astimezone(UTC))
        return due if due > now else self.after(now.astimezone(UTC))
