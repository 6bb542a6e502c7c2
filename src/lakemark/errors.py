"""Errors, grouped by how the caller should respond."""

from lakemark.redaction import redact


class LakemarkError(Exception):
    """A failure that a person can act on: `problem` says what failed and why, `advice` what to do next."""

    exit_status = 1

    def __init__(self, problem: str, advice: str = "") -> None:
        self.problem = redact(problem)
        self.advice = redact(advice)
        super().__init__(self.problem, self.advice)

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}".strip()


class ConfigError(LakemarkError):
    """The call or `lakemark.yaml` is wrong."""

    exit_status = 2


class SourceError(LakemarkError):
    """The source failed, and asking again would not help."""


class PassingFault(SourceError):
    """The source is busy or the connection broke. The run is tried again as `retry` allows."""


class DataError(LakemarkError):
    """Rows cannot be stored exactly: a bad value, or a NULL or repeated key."""


class Refused(LakemarkError):
    """Going on could lose or double data, so a person has to decide."""


class LakeError(LakemarkError):
    """The lake cannot be read or written."""


class TableHeld(LakemarkError):
    """Another run holds the table, or committed first."""

    exit_status = 4


def missing_extra(purpose: str, extra: str) -> SourceError:
    return SourceError(
        f"{purpose} needs Lakemark's `{extra}` extra, which is not installed.",
        f'Install it from the Lakemark folder: pip install ".[{extra}]"',
    )
