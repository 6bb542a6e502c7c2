"""Frozen dataclasses that are quick to define.

`dataclass(frozen=True)` compiles six methods for every class, which comes to a tenth of an idle run. Here only
`__init__` is compiled, the classes share the rest, and it is the type checker that refuses assignments.
"""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Class) -> Class:
    # Without a docstring, `dataclass` would work one out from the signature.
    cls.__doc__ = cls.__doc__ or cls.__name__
    every = fields(dataclass(cls, repr=False, eq=False))
    values = attrgetter("__class__", *(each.name for each in every if each.compare))

    def equals(self: Any, other: object) -> bool:
        return bool(type(self) is type(other) and values(self) == values(other))

    def spelled(self: Any) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in every if each.repr)
        return f"{cls.__qualname__}({', '.join(shown)})"

    methods = {"__eq__": equals, "__hash__": lambda self: hash(values(self)), "__repr__": spelled}
    for name in methods.keys() - vars(cls).keys():
        setattr(cls, name, methods[name])
    return cls
