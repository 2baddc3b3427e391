"""Compares two stack files, each with the files that it names."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from linkerd_stack.checks.changes.change import Change
from linkerd_stack.checks.changes.objections import judge
from linkerd_stack.checks.changes.snapshots import snapshot_of
from linkerd_stack.checks.guards import GUARDS
from linkerd_stack.checks.review import Review, for_deployment, review_stack_file
from linkerd_stack.diff import access, exports, links, machines, objects, releases, stack_config, trust, workloads
from linkerd_stack.diff.reasons import DANGEROUS, SAFE, Comparison, Reason, unclassified
from linkerd_stack.findings import Finding, errors_in
from linkerd_stack.render.parts import releases as every_release
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.declared import located_in_files
from linkerd_stack.settings.files import ReadFile

_PARTS = (trust, releases, objects, workloads, access, exports, machines, links)
CLASSIFIED = frozenset(
    {"enabled", "acknowledge", "metrics", *(setting for part in _PARTS for setting in part.SETTINGS)}
)
"""The settings whose every effect some part accounts for."""

# Errors that come with time alone. The change at hand may be their repair.
_AGED = ("root-expiring", "signer-expired")


@dataclass(frozen=True)
class Source:
    path: str
    read: ReadFile

    def review(self) -> Review:
        return review_stack_file(self.path, self.read, chart_folders=False)


def compare_stacks(before: Source | None, after: Source | None) -> Comparison:
    """A side is None where it has no such stack."""
    path = next(side.path for side in (after, before) if side)
    comparison = Comparison(PurePosixPath(path).stem.removeprefix("Pulumi."), path)
    if after is None:
        message = "the stack file is gone. Its mesh stays, and an `up` without the file would apply every default"
        comparison.reasons.append(Reason(DANGEROUS, "deleted or replaced", message))
        return comparison
    read: dict[str, bytes | None] = {}
    new = Source(after.path, _recording(after.read, read)).review()
    comparison.chart_folders = chart_folders(new.settings)
    if before and before.path == after.path and all(_content(before.read, p) == c for p, c in read.items()):
        return comparison
    compare_reviews(before.review() if before else None, new, comparison)
    return comparison


def chart_folders(settings: MeshSettings) -> list[str]:
    return [each.source.chart for each in every_release(settings) if each.source.is_folder]


def compare_reviews(old: Review | None, new: Review, comparison: Comparison) -> None:
    """Adds what one mesh's change does to `comparison`."""
    findings = errors_in(for_deployment(new.findings))
    if not findings and old is None:
        comparison.reasons.append(
            Reason(SAFE, "version", f"a new stack, which installs Linkerd {new.settings.version}")
        )
    elif not findings and old:
        comparison.reasons.extend(_reasons(old, new, findings))
    comparison.findings += findings
    comparison.reasons += [Reason(DANGEROUS, "refused", str(finding)) for finding in findings]


def _reasons(old: Review, new: Review, findings: list[Finding]) -> Iterator[Reason]:
    if broken := [finding for finding in old.errors if finding.code not in _AGED]:
        yield unclassified(f"the base cannot be compared, as it has an error ({broken[0]})")
        return
    assert old.stack_file and new.stack_file
    yield from stack_config.reasons(old.stack_file, new.stack_file)
    before, after = old.settings, new.settings
    if before.enabled and after.enabled:
        change = Change(after, snapshot_of(after), snapshot_of(before), before)
        objections = [objection for guard in GUARDS for objection in guard.objections(change)]
        refused = judge(objections, after.acknowledge)
        for finding in (located_in_files(after, each) for each in refused):
            in_code = new.in_code and not finding.file and new.in_code.file
            findings.append(replace(finding, file=in_code) if in_code else new.stack_file.locate(finding))
        yield from settings_reasons(before, after)
    elif before.enabled:
        yield Reason(
            DANGEROUS, "deleted or replaced", "the whole mesh is deleted, with its generated roots", "everything"
        )
    elif after.enabled:
        yield Reason(SAFE, "version", f"Linkerd {after.version} is installed")


def settings_reasons(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    for part in _PARTS:
        yield from part.reasons(before, after)
    for name, field in MeshSettings.model_fields.items():
        if name not in CLASSIFIED and getattr(before, name) != getattr(after, name):
            yield unclassified(f"linkerd:{field.alias} changes")


def _recording(read: ReadFile, record: dict[str, bytes | None]) -> ReadFile:
    def recorded(path: str) -> bytes:
        record[path] = None
        content = record[path] = read(path)
        return content

    return recorded


def _content(read: ReadFile, path: str) -> bytes | None:
    try:
        return read(path)
    except OSError:
        return None
