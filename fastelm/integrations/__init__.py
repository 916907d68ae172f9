"""Bridges to other libraries. Each imports its own optional dependency, and only when used."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}: install fastelm with its extra, fastelm[{extra}]",
            name=error.name,
        ) from error
