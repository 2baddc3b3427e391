"""Reads a stack file without the Pulumi CLI, and arrives at the configuration that the CLI would."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from linkerd_stack.findings import Finding, Refused, did_you_mean, setting_path, shown
from linkerd_stack.settings.config import NAMESPACE, RELEASE_SETTINGS, Config, misplaced_secret, unencrypted
from linkerd_stack.settings.files import ReadFile, load_file
from linkerd_stack.settings.parse import SECRET_SETTINGS
from linkerd_stack.settings.trust import ENCRYPTED
from linkerd_stack.settings.yaml_reader import Document, Location, Timestamp, read_yaml

PROJECT_FILE = "Pulumi.yaml"
_SECTIONS = ("config", "environment", "secretsprovider", "encryptedkey", "encryptionsalt")


@dataclass
class StackFile:
    path: str
    project: str
    read: ReadFile
    config: Config = field(default_factory=Config)
    findings: list[Finding] = field(default_factory=list)
    environment: Any = None
    """What it imports from Pulumi ESC, which adds configuration that is not in the file."""
    ciphertexts: dict[str, str] = field(default_factory=dict)
    """Of each secret, by its full key and path."""
    _sources: dict[str, tuple[Document, str]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).stem.removeprefix("Pulumi.")

    @property
    def imports_environment(self) -> bool:
        return bool(self.environment)

    def locate(self, finding: Finding) -> Finding:
        """The finding with the file and line of its setting."""
        if finding.file:
            return finding
        name, *rest = re.findall(r"\[\d+\]|[^.\[]+", finding.path) or [""]
        source = self._sources.get(name if ":" in name else f"{NAMESPACE}:{name}")
        if not source:
            return replace(finding, file=self.path)
        document, key = source
        location = ("config", key, *(int(part[1:-1]) if part[0] == "[" else part for part in rest))
        return replace(finding, file=document.file, line=document.line_of(location))

    def _add(self, document: Document, written_key: str, value: Any) -> None:
        key = written_key.replace(":config:", ":", 1) if ":" in written_key else f"{self.project}:{written_key}"
        if key in self._sources and self._sources[key][0] is document:
            message = f"`{written_key}` and `{self._sources[key][1]}` are the same setting; keep one of them."
            self.findings.append(_problem(document, ("config", written_key), "duplicate-key", message))
        self._sources[key] = (document, written_key)
        self.config.secret_keys.discard(key)
        self.config.values[key] = _as_pulumi_text(self._as_pulumi_reads(key, value, ()))

    def _as_pulumi_reads(self, key: str, value: Any, location: Location) -> Any:
        namespace, _, name = key.partition(":")
        if isinstance(value, dict) and value.keys() == {"secure"}:
            self.config.secret_keys.add(key)
            self.ciphertexts[setting_path((key, *location))] = str(value["secure"])
            if namespace == NAMESPACE and name in RELEASE_SETTINGS and location[:1] != ("values",):
                self.findings.append(misplaced_secret(setting_path((name, *location))))
            return ENCRYPTED
        if isinstance(value, dict):
            return {part: self._as_pulumi_reads(key, item, (*location, part)) for part, item in value.items()}
        if isinstance(value, list):
            return [self._as_pulumi_reads(key, item, (*location, index)) for index, item in enumerate(value)]
        if namespace == NAMESPACE and name in SECRET_SETTINGS and location and value:
            self.findings.append(unencrypted(setting_path((name, *location))))
        if isinstance(value, Timestamp):
            return f"{value[:10]} 00:00:00 +0000 UTC"  # Near enough, since the checks refuse any text of this form.
        return int(value) if isinstance(value, float) and value.is_integer() else value


def read_stack_file(path: str, read: ReadFile) -> StackFile:
    """`path` is relative to the project, as `read` takes it. Raises Refused if the file cannot be read at all."""
    project = _read_project(read)
    stack = StackFile(path, str(project.data.get("name", NAMESPACE)), read)
    for key, entry in _config_of(project).items():
        # The project's file may declare a setting's type, and then gives its value under one of two keys.
        declared = isinstance(entry, dict) and (entry.keys() & {"value", "default", "type"})
        value = entry.get("value", entry.get("default")) if declared else entry
        if value is not None:
            stack._add(project, key, value)
    document = _read_map(path, read)
    for section in document.data:
        if section not in _SECTIONS:
            hint = did_you_mean(section, _SECTIONS) or " Indent it under `config:`."
            message = f"Pulumi ignores {shown(section)} at the top of a stack file.{hint}"
            stack.findings.append(_problem(document, (section,), "unknown-setting", message))
    stack.environment = document.data.get("environment")
    for key, value in _config_of(document).items():
        stack._add(document, key, value)
    return stack


def stack_folder(read: ReadFile) -> PurePosixPath:
    """Where the project keeps its stack files."""
    return PurePosixPath(str(_read_project(read).data.get("stackConfigDir", "")))


def stack_files(project: Path, read: ReadFile) -> dict[str, str]:
    """The path of each stack's file, by the stack's name."""
    folder = stack_folder(read)
    return named_stacks(folder, (path.name for path in (project / folder).glob("Pulumi.*")))


def named_stacks(folder: PurePosixPath, file_names: Iterable[str]) -> dict[str, str]:
    matches = (re.fullmatch(r"Pulumi\.(.+)\.ya?ml", name) for name in sorted(file_names, reverse=True))
    return dict(sorted({match[1]: str(folder / match[0]) for match in matches if match}.items()))


def _read_project(read: ReadFile) -> Document:
    try:
        read(PROJECT_FILE)
    except FileNotFoundError:
        return Document(PROJECT_FILE, {})
    except OSError:
        pass  # Reported with its cause below.
    return _read_map(PROJECT_FILE, read)


def _read_map(path: str, read: ReadFile) -> Document:
    try:
        document = read_yaml(load_file(path, read))
    except ValueError as problem:
        raise Refused([Finding("unreadable-file", "error", "", f"{problem}.", path)]) from None
    document.data = {} if document.data is None else document.data
    if not isinstance(document.data, dict):
        raise Refused([_problem(document, (), "invalid-yaml", "expected a map with the key `config`.")])
    return document


def _config_of(document: Document) -> dict[str, Any]:
    config = document.data.get("config")
    if not isinstance(config, dict | None):
        message = "expected a map under `config`, with a space after each colon: `linkerd:ha: true`."
        raise Refused([_problem(document, ("config",), "invalid-yaml", message)])
    return config or {}


def _problem(document: Document, location: Location, code: str, message: str) -> Finding:
    return Finding(code, "error", "", message, document.file, document.line_of(location))


def _as_pulumi_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
