"""The YAML documents in files, folders and standard input."""

import json
import re
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NoReturn

import yaml

from linkerd_stack.findings import Finding, Refused
from linkerd_stack.settings.files import LoadedFile
from linkerd_stack.settings.yaml_reader import Document, Location, YamlReader, read_yaml

MAX_BYTES = 32 * 1024 * 1024
MAX_DOCUMENTS = 50_000
STANDARD_INPUT = "-"

_SUFFIXES = (".yaml", ".yml", ".json")
_START = re.compile(r"^---(?=\s|$)", re.MULTILINE)
_KIND = re.compile(r"""^kind: +["']?(\w+)""", re.MULTILINE)
_KUBERNETES_KEY = re.compile(r"\b(apiVersion|kind)\W{0,2}:", re.IGNORECASE)
_SURROGATES = re.compile(r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
"""How JSON escapes an emoji. YAML has no such form."""
_HELM = "Render it first: `helm template NAME CHART | linkerd-stack discover --from -`"
_KUSTOMIZE = "Build it first: `kustomize build FOLDER | linkerd-stack discover --from -`"
_CHANGES_NOTHING_HERE = {
    *("apiVersion", "kind", "metadata", "resources", "images", "replicas"),
    *("configMapGenerator", "secretGenerator", "generatorOptions"),
}
"""The keys of a kustomization that leave names, labels and ports as its files have them."""


@dataclass(frozen=True)
class Part:
    """One document of a file."""

    document: Document
    lines_before: int

    def place(self, location: Location) -> tuple[str, int]:
        return self.document.file, self.lines_before + (self.document.line_of(location) or 1)


def read_documents(paths: Iterable[str], kinds: Collection[str]) -> Iterator[Part]:
    """A document that plainly has another kind is not parsed: CRDs and ConfigMaps are most of many files."""
    for path in dict.fromkeys(paths):
        if path != STANDARD_INPUT and Path(path).is_dir():
            for file in _files_in(Path(path)):
                yield from _parts(str(file), kinds, may_be_unrelated=True)
        else:
            yield from _parts(path, kinds)


def plainly(kind: str) -> str:
    """The same for all the ways in which someone may have typed a kind."""
    return re.sub(r"\W", "", unicodedata.normalize("NFKC", kind)).casefold()


def _refuse(code: str, message: str, file: object, line: int | None = None) -> NoReturn:
    raise Refused([Finding(code, "error", "", f"{message}.", str(file), line)]) from None


def _files_in(folder: Path) -> list[Path]:
    found = (each for each in sorted(folder.rglob("*")) if each.suffix.lower() in _SUFFIXES and each.is_file())
    files = [each for each in found if not any(part.startswith(".") for part in each.relative_to(folder).parts)]
    for file in files:
        if file.name == "Chart.yaml":
            _refuse("not-rendered", f"this is a Helm chart. {_HELM}", file.parent)
        for part in _parts(str(file), ("Kustomization", "Component")) if file.stem == "kustomization" else ():
            data = part.document.data
            if isinstance(data, dict) and (keys := sorted(data.keys() - _CHANGES_NOTHING_HERE)):
                _refuse("not-rendered", f"`{keys[0]}` changes the manifests. {_KUSTOMIZE}", *part.place((keys[0],)))
    return files


def _text(path: str, name: str) -> str:
    try:
        if path == STANDARD_INPUT:
            content = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            _refuse("file-too-large", f"larger than {MAX_BYTES >> 20} MiB. Split it", name)
        return re.sub("\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except OSError as problem:
        _refuse("unreadable-file", f"cannot be read: {problem.strerror}", name)
    except UnicodeDecodeError as problem:
        _refuse("invalid-yaml", "not readable as text. Save it as UTF-8", name, content.count(10, 0, problem.start) + 1)


def _parts(path: str, kinds: Collection[str], *, may_be_unrelated: bool = False) -> Iterator[Part]:
    name = "standard input" if path == STANDARD_INPUT else path
    # Files that were joined with `cat` may each bring a byte order mark.
    text = _text(path, name).replace("\n\ufeff", "\n")
    if may_be_unrelated and not _KUBERNETES_KEY.search(text):
        return
    text = _SURROGATES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    starts = [found.start() for found in islice(_START.finditer(text), MAX_DOCUMENTS + 1)]
    if len(starts) > MAX_DOCUMENTS:
        _refuse("file-too-large", f"more than {MAX_DOCUMENTS:,} documents. Split it", name)
    wanted, lines_before, values = set(map(plainly, kinds)), 0, 0
    for start, end in pairwise([0, *starts, len(text)]):
        chunk = text[start:end]
        named = _KIND.findall(chunk)
        is_wanted = not named or any(plainly(kind) in wanted or kind.endswith("List") for kind in named)
        if is_wanted and not (end < len(text) and re.fullmatch(r"(?:(?:[%#].*)?\n)*+", chunk)):
            reader = _ManifestReader(name, chunk, values)
            try:
                yield Part(reader.read(), lines_before)
            except Refused as refused:
                (found,) = refused.findings
                hint = f" Is it a Helm template? {_HELM}." if "{{" in chunk else ""
                line = lines_before + (found.line or 1)
                raise Refused([replace(found, message=found.message + hint, line=line)]) from None
            values = reader.values
        lines_before += chunk.count("\n")


class _ManifestReader(YamlReader):
    """Charts often repeat a label, and Helm and kubectl take the last. At the top, a repeat is a missing `---`."""

    def __init__(self, name: str, text: str, values_so_far: int) -> None:
        self._file = LoadedFile(name, text.encode())
        super().__init__(self._file)
        self.values, self._lines = values_so_far, text.split("\n")

    def read(self) -> Document:
        try:
            return super().read()
        except yaml.YAMLError:
            return read_yaml(self._file)  # Fails too, and names the cause.

    def refuse(self, code: str, message: str, line: int | None) -> Any:
        if code != "duplicate-key":
            super().refuse(code, message, line)
        if line and not self._lines[line - 1].startswith((" ", "-")):
            super().refuse(code, f"{message.partition(' is already')[0]} is repeated. Put `---` between objects", line)
