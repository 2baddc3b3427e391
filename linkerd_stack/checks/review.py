"""Runs every check. `pulumi up`, `plan`, `check` and the library all come through here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from linkerd_stack.checks import (
    acknowledgements,
    alerts,
    installation,
    machines,
    multicluster,
    stack,
    trust,
    values,
    versions,
    viz,
    webhooks,
    workloads,
)
from linkerd_stack.checks.expiry import ROOT_EXPIRING
from linkerd_stack.findings import Finding, Refused, errors_in, setting_path
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.config import Config
from linkerd_stack.settings.deferred import PartlyKnown
from linkerd_stack.settings.extends import with_shared_files
from linkerd_stack.settings.files import ReadFile
from linkerd_stack.settings.parse import Parsed, parse_settings
from linkerd_stack.settings.stack_file import StackFile, read_stack_file
from linkerd_stack.settings.watched import NotKnownYet

PROGRAM_FAILED = "program-failed"
_CHECKS = (
    versions,
    installation,
    trust,
    values,
    webhooks,
    machines,
    workloads,
    viz,
    multicluster,
    alerts,
    acknowledgements,
)
# These findings are about names and keys, so a stand-in for an Output cannot change them.
_ABOUT_NAMES = ("unknown-value", "owned-value", "namespace-conflict", "duplicate-name", "duplicate-root")
_ABOUT_SIGNERS = ("no-signer", "unknown-signer", "ambiguous-signer")


@dataclass(frozen=True)
class InCode:
    """Of settings that a user's own program gives."""

    file: str
    outputs: list[str]
    """The paths of those that are Outputs. The settings have stand-ins there."""


@dataclass
class Review:
    settings: MeshSettings
    """Fit to use only if no finding is an error."""
    findings: list[Finding] = field(default_factory=list)
    stack_file: StackFile | None = None
    unfinished: list[str] = field(default_factory=list)
    """The checks that stopped at an Output with no value."""
    in_code: InCode | None = None
    has_own_cluster: bool = False
    """The program has its own provider, whose settings `stack_file` shows in place of its `kubernetes:` keys."""

    @property
    def errors(self) -> list[Finding]:
        return errors_in(self.findings)


def review_settings(settings: MeshSettings | Mapping[str, Any]) -> Review:
    """For a user's own program, with settings as a model or in the shape of the stack file."""
    parsed = Parsed(settings) if isinstance(settings, MeshSettings) else parse_settings(settings)
    return _review(parsed, ())


def review_partly_known(settings: PartlyKnown) -> Review:
    """For settings that hold Outputs."""
    review = _review(settings.watched, ())
    if review.unfinished:
        sure = (
            each for each in _review(settings.with_stand_ins, ()).errors if each.code in _ABOUT_NAMES + _ABOUT_SIGNERS
        )
        review.findings = list(dict.fromkeys([*review.findings, *sure]))
    return review


def review_config(config: Config, read: ReadFile, *, chart_folders: bool = True) -> Review:
    """`chart_folders=False` is for a `read` that cannot see them, such as a git revision's."""
    merged = with_shared_files(config, read)
    if merged.findings:
        return Review(MeshSettings(), merged.findings)
    parsed = parse_settings(merged.config.mesh_data(), read, snake_case=False)
    found = [*stack.check_config_size(config), *stack.check_provider(config, parsed.settings)]
    if chart_folders:
        found += stack.check_chart_folders(parsed.settings, read)
    review = _review(parsed, found)
    review.findings = list(map(merged.locate, [*merged.config.findings(), *review.findings]))
    return review


def review_stack_file(path: str, read: ReadFile, *, chart_folders: bool = True) -> Review:
    """With the file and line of every finding."""
    try:
        file = read_stack_file(path, read)
    except Refused as refused:
        return Review(MeshSettings(), refused.findings)
    review = review_config(file.config, read, chart_folders=chart_folders)
    # An environment may pin the context where this file cannot show it.
    hidden = ("ambient-context", "no-cluster-identifier") if file.imports_environment else ()
    located = [file.locate(finding) for finding in [*file.findings, *review.findings] if finding.code not in hidden]
    located.sort(key=lambda finding: (finding.file != path, finding.file, finding.line or 0))
    return Review(review.settings, located, file)


def for_deployment(findings: Iterable[Finding]) -> list[Finding]:
    """A root near its end fails `check`, but must not stand in the way of an urgent `up`."""
    return [replace(found, severity="warning") if found.code == ROOT_EXPIRING else found for found in findings]


def _review(parsed: Parsed, more: Iterable[Finding]) -> Review:
    if not parsed.settings.enabled:
        return Review(parsed.settings, parsed.findings)
    found: list[Finding] = []
    unfinished = []
    for module in _CHECKS:
        try:
            found.extend(module.check(parsed.settings))
        except NotKnownYet:
            unfinished.append(module.__name__.rpartition(".")[2])
    trusted = [finding for finding in dict.fromkeys([*found, *more]) if not _rests_on_a_default(finding, parsed)]
    return Review(parsed.settings, [*parsed.findings, *trusted], unfinished=unfinished)


def _rests_on_a_default(finding: Finding, parsed: Parsed) -> bool:
    """Whether a finding may be an echo of a bad value that a default stands in for: its own, or a neighbour's."""
    for location in parsed.defaulted:
        path, parent = setting_path(location), setting_path(location[:-1])
        if f"{finding.path}.".startswith((f"{path}.", f"{path}[")) or not location:
            return True
        is_in_an_item = len(location) > 2 and isinstance(location[1], int)
        if is_in_an_item and finding.path.startswith(setting_path(location[:2])):
            return True
        if parent and parent in (finding.path, finding.path.rpartition(".")[0]):
            return True
    return False
