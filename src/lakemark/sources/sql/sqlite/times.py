"""Times as SQLite holds them: text in whichever spelling each writer chose."""

from datetime import date, datetime

from lakemark.sources.sql.dialect import in_utc

#: The name under which SQL calls `canonical`.
FUNCTION = "lakemark_time"
#: What writers put in place of NULL.
BLANKS = ("", "0000-00-00", "0000-00-00 00:00:00")


def moment(value: object) -> datetime | None:
    """A zoneless time, in UTC if the value has an offset. None if it is unreadable."""
    try:
        if isinstance(value, date):
            value = value.isoformat()
        if not isinstance(value, str) or value[4:5] != "-":
            return None
        return in_utc(datetime.fromisoformat(value.rstrip()))
    except (ValueError, OverflowError):
        return None


def canonical(value: object) -> str | None:
    """The one spelling whose text order is time order."""
    parsed = moment(value)
    return parsed.isoformat(" ") if parsed else None
