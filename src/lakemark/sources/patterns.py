"""The pattern that `lakemark discover` takes."""

from fnmatch import fnmatchcase


def fits(pattern: str | None, *names: str) -> bool:
    """Whether a name starts with `pattern`, or fits its `*` wildcards, without regard to case."""
    glob = (pattern or "").casefold().replace("[", "[[]").replace("?", "[?]")
    return any(fnmatchcase(name.casefold(), glob if "*" in glob else f"{glob}*") for name in names)
