"""Files that settings name, such as a certificate or an inventory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

MAX_FILE_BYTES = 8 * 1024 * 1024

ReadFile = Callable[[str], bytes]
"""Reads a path relative to the project, from a folder or from a git revision. Raises OSError."""


def files_in(folder: Path) -> ReadFile:
    def read(path: str) -> bytes:
        with (folder / path).open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)

    return read


@dataclass(frozen=True)
class LoadedFile:
    path: str
    content: bytes = field(repr=False)


def load_file(path: str, read: ReadFile) -> LoadedFile:
    try:
        content = read(path)
    except OSError as problem:
        raise ValueError(f"expected a readable file: {problem.strerror or problem}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"expected a file of at most {MAX_FILE_BYTES >> 20} MiB")
    return LoadedFile(path, content)


def _load(value: object, info: ValidationInfo) -> LoadedFile:
    if isinstance(value, LoadedFile):
        return value
    if not isinstance(value, str | Path):
        raise ValueError("expected a path, relative to the project's folder")
    return load_file(str(value), info.context or files_in(Path()))


NamedFile = Annotated[
    LoadedFile,
    PlainValidator(_load),
    PlainSerializer(lambda file: file.path, when_used="json"),
    WithJsonSchema({"type": "string"}),
]
"""A path in the stack file. It is read as the settings are, so that later stages need no file system."""
