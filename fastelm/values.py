"""What layers, models and classifiers share: they never change, and compare by content."""

from typing import Any, ClassVar, Self

import numpy as np


def same(left: Any, right: Any) -> bool:
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return np.array_equal(left, right)
    return bool(left == right)


class Value:
    """Its state is the attributes in `_fields`. Any other is a cache for this process's CPU."""

    _fields: ClassVar[tuple[str, ...]]
    _incidental: ClassVar[tuple[str, ...]] = ()  # fields that play no part in equality

    @classmethod
    def _from_fields(cls, **fields: Any) -> Self:
        """Build one from parts that are already checked, and that no one else will write to."""
        value = cls.__new__(cls)
        value.__setstate__(fields)
        return value

    def _replace(self, **changes: Any) -> Self:
        return self._from_fields(**self.__getstate__() | changes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in self._fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name in self._fields:
            self.__dict__[name] = value = state[name]
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable: build a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self is other or all(
            same(getattr(self, name), getattr(other, name))
            for name in self._fields
            if name not in self._incidental
        )

    def __hash__(self) -> int:
        return hash(
            tuple(np.shape(v) for v in self.__getstate__().values() if type(v) is np.ndarray)
        )
