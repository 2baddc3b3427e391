"""`linkerd:extends`: shared files, merged under a stack's own settings. Every reader of a stack comes through here."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from typing import Any

from linkerd_stack.findings import Finding, Refused, error, setting_path, shown
from linkerd_stack.settings.config import NAMESPACE, Config
from linkerd_stack.settings.config_file import (
    ConfigFile,
    as_pulumi_text,
    config_of,
    location_in,
    problem_at,
    read_map,
    split_path,
)
from linkerd_stack.settings.files import ReadFile
from linkerd_stack.settings.parse import EXTENDS
from linkerd_stack.settings.yaml_reader import Document, Location

EXTENDS_KEY = f"{NAMESPACE}:{EXTENDS}"
MAX_SHARED_FILES = 100
_MOST_STRANGERS = 20
"""More than that, and it is another kind of file."""


@dataclass
class Merged:
    own: Config
    shared: list[ConfigFile] = field(default_factory=list)
    """In the order of merging."""
    findings: list[Finding] = field(default_factory=list)
    """If there is one, `config` lacks something and must not be used."""
    inherited: dict[str, Any] = field(default_factory=dict)
    """What the shared files give, before the stack's own settings."""

    @property
    def config(self) -> Config:
        values = {key: text for key, text in self.own.values.items() if key != EXTENDS_KEY}
        data = _merged(self.inherited, _settings(self.own))
        values |= {f"{NAMESPACE}:{name}": as_pulumi_text(data.get(name)) for name in self.inherited}
        return Config(values, self.own.secret_keys)

    def locate(self, finding: Finding) -> Finding:
        """With its file and line, if a shared file set the value."""
        if finding.file or not self.shared:
            return finding
        key, rest = split_path(finding.path)
        layers = [*((file, file.config) for file in self.shared), (None, self.own)]
        setters = [(file, config.decoded(key)) for file, config in layers if key in config.values]
        for part in location_in(reduce(_merged, (value for _, value in setters), None), rest):
            inner = [(file, value[part]) for file, value in setters if isinstance(value, dict) and part in value]
            if not inner:
                break
            setters = inner
        last = setters[-1][0] if setters else None
        return last.locate(finding) if last else finding


def with_shared_files(config: Config, read: ReadFile) -> Merged:
    merged = Merged(config)
    _follow(config, [], merged, read)
    return merged


def blank_removals(file: ConfigFile, inherited: dict[str, Any]) -> Iterator[Finding]:
    """A section whose lines are all commented out is null too, and whoever did that meant to remove nothing more."""
    for name, *rest in _removals(inherited, _settings(file.config), ()):
        if file.is_blank(f"{NAMESPACE}:{name}", tuple(rest)):
            message = (
                "this has no value, which removes what a shared file sets here. Write `null` if you mean that. "
                "To keep the shared value, delete the line."
            )
            yield error("blank-setting", setting_path((name, *rest)), message)


def _follow(config: Config, chain: list[ConfigFile], merged: Merged, read: ReadFile) -> None:
    """`chain` has the shared files that led here. A file that two others extend is merged once, before both."""

    def refuse(code: str, index: int, message: str) -> None:
        finding = error(code, f"{EXTENDS}[{index}]" if isinstance(given, list) else EXTENDS, message)
        merged.findings.append(chain[-1].locate(finding) if chain else finding)

    given = config.decoded(EXTENDS_KEY)
    for index, written in enumerate(given if isinstance(given, list) else [given] if given is not None else []):
        if not isinstance(written, str) or not written:
            refuse("invalid-value", index, f"got {shown(written)}; expected a path, relative to the project's folder.")
            continue
        path, above = posixpath.normpath(written), [file.path for file in chain]
        if path in above:
            circle = " -> ".join([*above[above.index(path) :], path])
            refuse("extends-cycle", index, f"these files extend each other: {circle}. Remove one of the entries.")
        elif any(file.path == path for file in merged.shared):
            continue
        elif len(merged.shared) + len(chain) >= MAX_SHARED_FILES:
            refuse("too-many-files", index, f"a stack can extend at most {MAX_SHARED_FILES} files.")
            return
        else:
            try:
                file = _read_shared(path, read)
            except Refused as refused:
                if (problem := refused.findings[0]).code == "unreadable-file":
                    message = f"{shown(written)}: {problem.message} Paths start at the project's folder."
                    refuse(problem.code, index, message)
                else:
                    merged.findings += refused.findings
                continue
            _follow(file.config, [*chain, file], merged, read)
            merged.findings += map(file.locate, blank_removals(file, merged.inherited))
            merged.shared.append(file)
            merged.inherited = _merged(merged.inherited, _settings(file.config))


def _read_shared(path: str, read: ReadFile) -> ConfigFile:
    document, file = read_map(path, read), ConfigFile(path, NAMESPACE, read)
    problems = list(islice(_strangers(document), _MOST_STRANGERS))
    for key, value in config_of(document).items():
        if key.startswith(f"{NAMESPACE}:"):
            file.add(document, key, value)
    for secret in file.ciphertexts:
        message = "Pulumi decrypts only a stack's own file. Set this secret in each stack, with `pulumi config set`."
        problems.append(file.locate(error("misplaced-secret", secret.removeprefix(f"{NAMESPACE}:"), message)))
    if document.data.get("config") is None and not problems:
        # A file that was cut short must not read as "go back to every default".
        message = "expected settings under the key `config`; for none, write `config: {}`."
        problems.append(problem_at(document, ("config",), "invalid-value", message))
    if problems := problems or list(map(file.locate, file.findings)):
        raise Refused(problems)
    return file


def _strangers(document: Document) -> Iterator[Finding]:
    """The keys that do not belong in a shared file."""
    for section in (section for section in document.data if section != "config"):
        message = f"a shared file has only the key `config`. Indent {shown(section)} under it, or remove it."
        yield problem_at(document, (section,), "unknown-setting", message)
    for key in (key for key in config_of(document) if not key.startswith(f"{NAMESPACE}:")):
        fix = f"Move {shown(key)} to the stack's own file" if ":" in key else f"Write {shown(f'{NAMESPACE}:{key}')}"
        message = f"Pulumi does not read a shared file, so it can hold only `{NAMESPACE}:` settings. {fix}."
        yield problem_at(document, ("config", key), "unknown-setting", message)


def _settings(config: Config) -> dict[str, Any]:
    return {name: value for name, value in config.mesh_data().items() if name != EXTENDS}


def _merged(under: Any, over: Any) -> Any:
    """A null with nothing to remove stays, because in Helm's values it removes a default of the chart."""
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    both = under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return {key: value for key, value in both.items() if value is not None or under.get(key) is None}


def _removals(under: Any, over: Any, location: Location) -> Iterator[Location]:
    if over is None and under is not None:
        yield location
    elif isinstance(under, dict) and isinstance(over, dict):
        for key in over:
            yield from _removals(under.get(key), over[key], (*location, key))
