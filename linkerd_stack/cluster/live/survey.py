"""Compares what the settings ask with what the cluster has. It writes nothing.

What is the stack's is told from the cluster itself, by a label on its own objects and by its field manager on
others'. So an update that failed halfway, or a change by hand, is put right by the next one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple, Self

from linkerd_stack.cluster.client.parallel import for_each
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.admission import admission_objects_in, attainable_needs, why_not_created
from linkerd_stack.cluster.live.completion import completed_objects
from linkerd_stack.cluster.live.fields import (
    annotations_at,
    has_fields_of,
    managers_at,
    others_annotations,
    patchable_at,
)
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.traits.admission import admission_objects
from linkerd_stack.render.traits.annotations import ResolvedWorkload, namespace_annotations, resolved_workloads
from linkerd_stack.render.traits.desired import Desired
from linkerd_stack.render.traits.exports import EXPORTED, FEDERATED
from linkerd_stack.render.traits.kinds import API_VERSIONS, AUTHORIZATION, SERVER
from linkerd_stack.render.traits.names import POD, RETRY, TIMEOUT
from linkerd_stack.render.traits.patches import PatchTarget, namespace_target, workload_target
from linkerd_stack.render.traits.routing import plain_name
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.workload_types import BUILT_IN_TYPES, PODSPECABLE

OWNER_LABEL = "linkerd-stack/workloads"

BUILT_IN_KINDS = {
    ("v1", "Namespace"),
    ("v1", "Service"),
    *(
        (type_.definition_ref.api_version, type_.definition_ref.kind)
        for type_ in BUILT_IN_TYPES.values()
        if type_.has(PODSPECABLE) and not type_.has_fixed_template
    ),
}


def owner_of(component: str) -> str:
    """Fit for a label. Stored data: under another value, the stack would not know its own objects."""
    return sha256(component.encode()).hexdigest()[:16]


def manager_of(owner: str) -> str:
    return f"linkerd-stack-workloads-{owner}"


def owner_in(cluster: ClusterSnapshot, desired: Desired) -> str:
    """For a command, which does not run the program: the owner of the first desired thing that the cluster has."""
    objects = [Reference.to(each) for each in desired.completed() if each["kind"] != AUTHORIZATION][:20]
    for reference in [*objects, *desired.patches]:
        metadata = cluster.metadata(cluster.path(reference)) or {}
        managers = (each["manager"] for each in metadata.get("managedFields", ()))
        owners = (each.removeprefix(manager_of("")) for each in managers if each.startswith(manager_of("")))
        if owner := metadata.get("labels", {}).get(OWNER_LABEL) or next(owners, None):
            return str(owner)
    return owner_of("linkerd-workloads")


def is_owned(live: Object, owner: str) -> bool:
    return bool(live["metadata"].get("labels", {}).get(OWNER_LABEL) == owner)


class Write(NamedTuple):
    manifest: Object
    live: Object | None


class Patch(NamedTuple):
    target: PatchTarget
    annotations: dict[str, str]
    """None at all takes the stack's back."""
    live: Object


@dataclass
class Survey:
    owner: str
    declared: dict[str, ResolvedWorkload] = field(default_factory=dict)
    """Workloads and machine groups, by namespace/name."""
    namespaces: list[str] = field(default_factory=list)
    """To create."""
    objects: list[Object] = field(default_factory=list)
    """All that the stack wants, completed with what the cluster knows."""
    writes: list[Write] = field(default_factory=list)
    removals: list[Object] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    taken: list[Object] = field(default_factory=list)
    """Others' objects that have the name of one of the stack's."""
    absent: list[PatchTarget] = field(default_factory=list)
    """Targets of patches, and namespaces of objects, that are not there."""
    foreign: list[Object] = field(default_factory=list)
    """Others' objects of the kinds that the stack writes."""
    live: dict[Reference, Object] = field(default_factory=dict)
    """Namespaces, Services and workloads."""
    no_admission_policy: str | None = None
    """Why the policy that the settings call for cannot be written."""

    @property
    def manager(self) -> str:
        return manager_of(self.owner)

    def find(self, target: PatchTarget) -> Object | None:
        return self.live.get(target.reference)

    def served_by(self, server: Object) -> ResolvedWorkload | None:
        return self.declared.get(plain_name(Reference.to(server).place).rpartition("-")[0])

    def next_pod_annotations(
        self, settings: MeshSettings, namespace: str, each: ResolvedWorkload | None
    ) -> dict[str, str]:
        """Those of a pod that starts after this update: its namespace's and its template's, others' and the stack's."""
        annotations: dict[str, str] = {}
        if live := self.find(namespace_target(namespace)):
            annotations |= others_annotations(live, (), self.manager)
        if namespace in settings.namespaces:
            annotations |= namespace_annotations(settings.namespaces[namespace])
        if each and (live := self.find(workload_target(each.member))):
            annotations |= others_annotations(live, each.member.type.pod_template, self.manager)
        return annotations | (each.at[POD] if each else {})

    @property
    def changes(self) -> list[str]:
        """With restarts and deletions near the top, as a long list is cut short."""
        return [
            *(f"create Namespace {name}" for name in self.namespaces),
            *sorted(f"patch {target}{_effect_on_pods(target)}" for target, *_ in self.patches),
            *sorted(f"delete {Reference.to(live)}" for live in self.removals),
            *sorted(f"{'update' if live else 'create'} {Reference.to(manifest)}" for manifest, live in self.writes),
        ]


def _effect_on_pods(target: PatchTarget) -> str:
    if target.kind in ("Namespace", "CronJob"):
        return " (for pods that start from now on)"
    return " (restarts its pods)" if target.template else ""


def survey(cluster: ClusterSnapshot, owner: str, desired: Desired, more: Iterable[PatchTarget] = ()) -> Survey:
    """`more` are further objects to read, and so further kinds on which to look for the stack's fields."""
    found = Survey(owner)
    _read_targets(cluster, found, [*desired.patches, *desired.needs.workloads, *desired.probes.workloads, *more])
    found.namespaces = [name for name in desired.namespaces if not found.find(namespace_target(name))]
    _compare_objects(cluster, found, desired)
    _compare_admission(cluster, found, desired)
    _compare_patches(found, desired)
    found.absent = list(dict.fromkeys(found.absent))
    return found


@dataclass(frozen=True, eq=False)
class DeclaredWorkloads:
    """What one Workloads component wants."""

    owner: str
    settings: MeshSettings
    everyone: list[ResolvedWorkload]
    desired: Desired

    @classmethod
    def of(cls, owner: str, settings: MeshSettings) -> Self:
        everyone = resolved_workloads(settings)
        return cls(owner, settings, everyone, Desired.of(settings, everyone) if settings.enabled else Desired())

    def survey(self, cluster: ClusterSnapshot) -> Survey:
        return cluster.once(self, lambda: self._survey(cluster))

    def _survey(self, cluster: ClusterSnapshot) -> Survey:
        if not self.desired and not self._had_workloads(cluster):
            return Survey(self.owner)
        members = (each.member for each in self.everyone if not each.member.is_machines)
        found = survey(cluster, self.owner, self.desired, map(workload_target, members))
        found.declared = {str(each.member): each for each in self.everyone}
        return found

    def _had_workloads(self, cluster: ClusterSnapshot) -> bool:
        """Few requests, for a mesh that declares no workloads but may be about to lose its last rule or export."""
        traces = [(api_path(API_VERSIONS[SERVER][-1], "servers"), f"{OWNER_LABEL}={self.owner}")]
        if self.settings.multicluster.enabled:
            traces += [(api_path("v1", "services"), label) for label in (EXPORTED, FEDERATED)]
        return any(for_each(lambda each: cluster.list(each[0], whole=False, labelSelector=each[1]), traces))


def _read_targets(cluster: ClusterSnapshot, found: Survey, targets: list[PatchTarget]) -> None:
    """Everything's metadata, which shows the stack's fields, and whole workloads only where some are declared."""
    kinds = sorted(BUILT_IN_KINDS | {(each.api_version, each.kind) for each in targets})
    homes = sorted({(each.api_version, each.kind, each.namespace) for each in targets if each.template})
    lists = [
        *for_each(lambda kind: cluster.objects(*kind, whole=False), kinds),
        *for_each(lambda h: cluster.objects(*h), homes),
    ]
    found.live = {
        Reference.to(each): each for listed in lists for each in listed if "deletionTimestamp" not in each["metadata"]
    }


def _compare_objects(cluster: ClusterSnapshot, found: Survey, desired: Desired) -> None:
    versions = {manifest["kind"]: (manifest["apiVersion"],) for manifest in desired.objects}

    def list_kind(kind: str) -> list[Object]:
        return cluster.objects_in_any_version(kind, versions.get(kind, API_VERSIONS[kind]))

    existing = {Reference.to(each): each for listed in for_each(list_kind, API_VERSIONS) for each in listed}
    found.foreign = [each for each in existing.values() if not is_owned(each, found.owner)]
    owned = [reference for reference, each in existing.items() if is_owned(each, found.owner)]
    found.objects = completed_objects(cluster, desired, found.live, owned)
    for manifest in found.objects:
        target = Reference.to(manifest)
        live, namespace = existing.pop(target, None), namespace_target(target.namespace)
        if not found.find(namespace) and target.namespace not in found.namespaces:
            found.absent.append(namespace)
        elif live and not is_owned(live, found.owner):
            found.taken.append(live)
        elif (
            not live
            or comparable_spec(manifest) != comparable_spec(live)
            or own_annotations(manifest) != own_annotations(live)
        ):
            found.writes.append(Write(manifest, live))
    found.removals = [each for each in existing.values() if is_owned(each, found.owner)]


def _compare_admission(cluster: ClusterSnapshot, found: Survey, desired: Desired) -> None:
    wanted = admission_objects(attainable_needs(cluster, desired, found.live, found.manager), found.owner)
    existing = {Reference.to(each): each for each in admission_objects_in(cluster, f"{OWNER_LABEL}={found.owner}")}
    if wanted and not existing:
        found.no_admission_policy = why_not_created(cluster, wanted)
    for manifest in () if found.no_admission_policy else wanted:
        live = existing.pop(Reference.to(manifest), None)
        if not live or manifest["spec"] != live["spec"]:
            found.writes.append(Write(manifest, live))
    found.removals += existing.values()


def comparable_spec(manifest: Object) -> Object:
    """Its spec, less what the API server or an admission controller may fill in."""
    spec = manifest["spec"].items()
    return {k: v for k, v in spec if k != "unhealthyPodEvictionPolicy" and (k, v) != ("accessPolicy", "deny")}


def own_annotations(manifest: Object) -> dict[str, str]:
    """Those that the stack sets on a route."""
    return {key: value for key, value in annotations_at(manifest).items() if key.startswith((RETRY, TIMEOUT))}


def _compare_patches(found: Survey, desired: Desired) -> None:
    manager = found.manager
    for target, annotations in desired.patches.items():
        live = found.find(target)
        if not live:
            if target.kind != "Namespace" or target.name not in found.namespaces:
                found.absent.append(target)
            continue
        # To share a field would make its owner's next change to it a conflict.
        theirs = others_annotations(live, target.template, manager)
        wanted = {key: value for key, value in annotations.items() if theirs.get(key) != value}
        values, managers = patchable_at(live, target.template), managers_at(live, target.template)
        if wanted != {key: values.get(key) for key in managers if manager in managers[key]}:
            found.patches.append(Patch(target, wanted, live))
    patched = {target.reference for target in desired.patches}
    for each, live in found.live.items():
        if has_fields_of(live, manager) and each not in patched:
            template = _template_with_fields(live, manager)
            found.patches.append(
                Patch(PatchTarget(each.api_version, each.kind, each.namespace, each.name, template), {}, live)
            )


def _template_with_fields(live: Object, manager: str) -> tuple[str, ...]:
    fields = next(entry["fieldsV1"] for entry in live["metadata"]["managedFields"] if entry["manager"] == manager)
    path: list[str] = []
    while (key := next((key for key in fields if key != "."), "f:metadata")) != "f:metadata":
        path.append(key.removeprefix("f:"))
        fields = fields[key]
    return tuple(path)
