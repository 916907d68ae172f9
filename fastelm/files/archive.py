"""A tree of JSON values and arrays, as an uncompressed ZIP file."""

import json
import math
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ..inputs.checks import Array

VERSION = 1
_INDEX = "fastelm.json"


class Refusal(Exception):
    """Why a file cannot be loaded, in words for the user."""


def write(tree: Any, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, Array] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"a value of type {type(value).__name__} cannot be saved: {value!r}")
        arrays[name := f"{len(arrays)}.npy"] = value
        return {"array": name}

    index = json.dumps({"format": "fastelm", "version": VERSION, "object": tree}, default=set_aside)
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo(_INDEX), index)
                for name, array in arrays.items():
                    with archive.open(name, "w", force_zip64=True) as entry:
                        npy.write_array(entry, array, version=(2, 0), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as entry:
        is_new = npy.read_magic(entry) != (1, 0)
        shape, _, dtype = (npy.read_array_header_2_0 if is_new else npy.read_array_header_1_0)(
            entry
        )
        held = archive.getinfo(name).file_size - entry.tell()
        if dtype.hasobject or not dtype.itemsize or math.prod(shape) * dtype.itemsize != held:
            raise Refusal(
                f"{name} declares {dtype} values of shape {shape}, which it does not hold"
            )
        entry.seek(0)
        array = npy.read_array(entry, allow_pickle=False)
    return np.asarray(array, dtype.newbyteorder("="), order="C")


def read(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_tree(archive, os.fstat(file.fileno()).st_size)
        except (zipfile.BadZipFile, EOFError, OSError, RuntimeError) as error:
            raise Refusal(f"it is truncated, damaged or not a fastelm file ({error})") from error


def _read_tree(archive: zipfile.ZipFile, file_size: int) -> Any:
    if _INDEX not in archive.namelist():
        raise Refusal("it is not a fastelm file")
    # With nothing compressed and nothing read twice, memory is bounded by the file's size.
    entries, unread = archive.infolist(), set(archive.namelist())
    if any(e.compress_type for e in entries) or sum(e.file_size for e in entries) > file_size:
        raise Refusal("its entries are compressed, or declare more bytes than it has")
    text = archive.read(_INDEX)
    header = json.loads(text)
    if header["format"] != "fastelm":
        raise Refusal("it is not a fastelm file")
    if header["version"] != VERSION:
        raise Refusal(
            f"it has format version {header['version']}, and this fastelm reads version "
            f"{VERSION}: upgrade fastelm to read a newer file"
        )

    def fetch(node: dict[str, Any]) -> Any:
        if list(node) != ["array"]:
            return node
        unread.remove(node["array"])
        return _read_array(archive, node["array"])

    return json.loads(text, object_hook=fetch)["object"]
