"""`save` and `load`: one versioned file of arrays and JSON, never pickle."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from . import archive, schema

FilePath = str | os.PathLike[str]


def save(obj: schema.Saveable, path: FilePath) -> None:
    """Write a layer, model, classifier, ensemble, Accumulator or OnlineELM.

    The file appears whole or not at all, and an earlier one survives a failure.
    """
    archive.write(schema.to_tree(obj), path)


def load(path: FilePath, activations: Mapping[str, Callable[[Any], Any]] | None = None) -> Any:
    """Read what `save` wrote. No code in the file is run.

    Args:
        activations: your own activation functions, by the names that they had when saved.
    """
    try:
        return schema.Reader(activations or {}).build(archive.read(path))
    except archive.Refusal as error:
        raise ValueError(f"cannot load {os.fspath(path)!r}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(
            f"cannot load {os.fspath(path)!r}: its contents are inconsistent ({error!r})"
        ) from error
