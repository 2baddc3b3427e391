"""The steps: describe each workload, convert hand-written policies, and add the callers that were seen."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.endpoints import MeshConfig
from linkerd_stack.discover.applications import Application, Applications, left_out
from linkerd_stack.discover.describe import describe
from linkerd_stack.discover.drafts import Draft, name_of
from linkerd_stack.discover.hand_written import HandWritten
from linkerd_stack.discover.observed import Observed, Traffic
from linkerd_stack.discover.review import Reviewer
from linkerd_stack.discover.takeover import Conversion, Takeover
from linkerd_stack.findings import Finding, warning
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.names import INBOUND_POLICY
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.declared import all_workloads, located_in_files
from linkerd_stack.settings.workloads import Workload


@dataclass(frozen=True)
class Source:
    objects: Sequence[Object]
    config: MeshConfig
    namespaces: Collection[str]
    """Those whose workloads are wanted."""
    is_live: bool = False
    traffic: Traffic | None = None


@dataclass
class Discovery:
    drafts: dict[str, Draft]
    """By namespace/name. The file's own entries come first."""
    seen: int = 0
    """How many workloads the source has that can be declared."""
    findings: list[Finding] = field(default_factory=list)
    takeover: Takeover = field(default_factory=Takeover)
    without_proxy: list[str] = field(default_factory=list)
    """Workloads that could have one."""
    with_unmeshed_callers: set[str] = field(default_factory=set)
    """Namespaces."""
    can_deny: set[str] = field(default_factory=set)
    """Namespaces that have rules for all their ports, and not yet the default policy `deny`."""


def discover(source: Source, settings: MeshSettings, written: Sequence[Object] | None = None) -> Discovery:
    """`written` are the entries of the file to add to. With no file, the stack's own entries are the start."""
    everyone = Applications(source.objects, settings, source.config)
    wanted = [app for app in everyone.all if app.namespace.name in source.namespaces]
    declared = {f"{each.namespace}/{each.name}": each for each in all_workloads(settings).values()}
    if written is None:
        known = (declared[name] for name in dict.fromkeys(app.name for app in wanted) if name in declared)
        written = list(map(_entry, known))
    found = Discovery({name_of(each): Draft.of_written(each) for each in written})
    reviewer = Reviewer(settings, [each for name, each in declared.items() if name not in found.drafts])
    apps = {app.name: app for app in _declarable(wanted, found) if app.name in found.drafts or app.name not in declared}

    def add_facts(app: Application, draft: Draft | None) -> Draft:
        entry = describe(app, everyone, settings)
        found.findings += draft.add_facts(entry) if draft else ()
        if draft and not app.is_selected_by(draft.entry.get("selector") or {}):
            message = f"the pods of {app.name} do not have the labels in its entry. Correct `selector`."
            found.findings.append(warning("entry-differs", "", message))
        return draft or Draft(entry)

    _change_each(found, apps, reviewer, add_facts)
    found.seen = sum(app.name in found.drafts or app.name in declared for app in wanted)
    hand_written = HandWritten(everyone, source.config, settings, is_live=source.is_live)
    found.takeover = Conversion(hand_written, everyone, reviewer).take_over(found.drafts, source.namespaces)
    found.findings += [
        warning("left-alone", "", f"{name} is left alone: {why}.") for name, why in found.takeover.left_alone.items()
    ]
    apps = {name: app for name, app in apps.items() if name in found.drafts}
    if source.traffic is not None:
        access = DeclaredAccess(reviewer.settings(found.drafts))
        observed = Observed(everyone, source.traffic, hand_written.policies, access)

        def add_rules(app: Application, draft: Draft | None) -> Draft:
            assert draft
            found.findings += observed.add_rules(app, draft)
            return draft

        _change_each(found, apps, reviewer, add_rules)
        found.findings += [*observed.idle_jobs(), *observed.shared_identities()]
        found.with_unmeshed_callers = observed.with_unmeshed_callers
        found.can_deny = _can_deny(wanted, found.drafts, source.config)
    found.without_proxy = [name for name, app in apps.items() if app.endpoint.why_no_proxy.startswith("neither")]
    return found


def news_elsewhere(source: Source, settings: MeshSettings, found: Discovery) -> Iterator[Finding]:
    """For the workloads that the stack declares outside the file, and that would gain something."""
    declared = {f"{each.namespace}/{each.name}": (path, each) for path, each in all_workloads(settings).items()}
    others = [name for name, (_, each) in declared.items() if each.namespace in source.namespaces]
    others = [name for name in others if name not in found.drafts]
    drafts = discover(source, settings).drafts if others else {}
    for name in others:
        path, workload = declared[name]
        if name in drafts and drafts[name].entry != _entry(workload):
            message = f"{name} has new callers, ports or other facts, which were not added because it is declared here."
            advice = "Run `discover` with --write and this file" if path.startswith("workloadsFile") else None
            finding = warning("declared-elsewhere", path, f"{message} {advice or 'To see them, leave out --write'}.")
            yield located_in_files(settings, finding)


def _entry(workload: Workload) -> Object:
    return workload.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _can_deny(apps: Sequence[Application], drafts: dict[str, Draft], config: MeshConfig) -> set[str]:
    def has_rules(app: Application) -> bool:
        draft, ports = drafts.get(app.name), {*app.endpoint.ports, *app.endpoint.service_ports}
        return bool(draft and all(draft.rules_on(number) for number in ports))

    meshed = [app for app in apps if app.endpoint.proxy]
    are_open = (app for app in meshed if app.namespace.annotations.get(INBOUND_POLICY, config.default_policy) != "deny")
    return {app.namespace.name for app in are_open} - {app.namespace.name for app in meshed if not has_rules(app)}


def _declarable(apps: Sequence[Application], found: Discovery) -> Iterator[Application]:
    first: dict[str, Application] = {}
    for app in apps:
        if app.reference.kind == "Pod":
            found.findings.append(left_out(app, "no workload of a known type owns it"))
        elif not app.types:
            found.findings.append(left_out(app, "no workload type has its kind. Add one to linkerd:workloadTypes"))
        elif (earlier := first.setdefault(app.name, app)) is not app:
            found.findings.append(left_out(app, f"{earlier.reference} has the same name, and a rule could mean either"))
        else:
            yield app


def _change_each(
    found: Discovery,
    apps: dict[str, Application],
    reviewer: Reviewer,
    change: Callable[[Application, Draft | None], Draft],
) -> None:
    """Keeps the changes that `check` accepts."""
    before = found.drafts
    changed = {name: change(app, before[name].copy() if name in before else None) for name, app in apps.items()}
    changed = {name: draft for name, draft in changed.items() if draft != before.get(name)}
    while changed and (errors := reviewer.new_errors(before, before | changed)):
        # An error on an unchanged workload comes from a changed one that it names.
        blamed = {name: errors[name] for name in changed if name in errors} or {
            name: message for message in errors.values() for name in changed if name in message
        }
        for name, message in (blamed or dict.fromkeys(changed, next(iter(errors.values())))).items():
            what = "is left as it is" if name in before else "is left out"
            text = f"{apps[name].reference} {what}, because `check` would say: {message}."
            found.findings.append(warning("left-out", "", text))
            del changed[name]
    found.drafts = before | changed
