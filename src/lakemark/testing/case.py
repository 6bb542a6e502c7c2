"""Turns a function and a table of its inputs into named cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

BOTH_MODES = ("merge", "append")


@dataclass(frozen=True)
class Case:
    name: str
    mode: str
    #: Takes a `Trial`, then the inputs.
    play: Callable[..., None]
    inputs: tuple[Any, ...]


def cases(
    table: Mapping[str, Any] | None = None, modes: Sequence[str] = ("merge",)
) -> Callable[[Callable[..., None]], list[Case]]:
    """One case for each mode and each named row of the table."""

    def listed(play: Callable[..., None]) -> list[Case]:
        return [
            Case(
                "-".join(filter(None, (play.__name__, name.replace(" ", "_"), mode))),
                mode,
                play,
                inputs if isinstance(inputs, tuple) else (inputs,),
            )
            for name, inputs in (table or {"": ()}).items()
            for mode in modes
        ]

    return listed
