"""The annotations, and the few labels, that the stack adds to objects that belong to others."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from linkerd_stack.render.objects import Object, Reference, kubernetes_object
from linkerd_stack.render.traits.annotations import ResolvedWorkload, namespace_annotations
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.render.traits.names import LABEL, POD, SERVICE
from linkerd_stack.settings import MeshSettings


@dataclass(frozen=True, order=True)
class PatchTarget(Reference):
    """Where in someone else's object the annotations go."""

    template: tuple[str, ...] = ()
    """The path to its pod template, if they go there."""

    @property
    def reference(self) -> Reference:
        return Reference(self.api_version, self.kind, self.namespace, self.name)


Patches = dict[PatchTarget, dict[str, str]]


def namespace_target(name: str) -> PatchTarget:
    return PatchTarget("v1", "Namespace", "", name)


def workload_target(member: TraitTarget) -> PatchTarget:
    ref = member.type.definition_ref
    return PatchTarget(ref.api_version, ref.kind, member.namespace, member.name, member.type.pod_template)


def service_targets(member: TraitTarget) -> list[PatchTarget]:
    return [PatchTarget("v1", "Service", member.namespace, name) for name in member.services]


def patches(settings: MeshSettings, everyone: Iterable[ResolvedWorkload]) -> Patches:
    found = {namespace_target(name): namespace_annotations(each) for name, each in settings.namespaces.items()}
    for each in everyone:
        member = each.member
        if member.is_machines:
            continue  # Their objects are the stack's own, and get their annotations as they are rendered.
        found[workload_target(member)] = each.at[POD]
        for service in service_targets(member):
            found.setdefault(service, {}).update(each.at[SERVICE])
    return {target: annotations for target, annotations in found.items() if annotations}


def patch_object(target: PatchTarget, annotations: Mapping[str, str]) -> Object:
    """What server-side apply takes. With no annotations, it takes back all that the stack had added."""
    patch = kubernetes_object(target.api_version, target.kind, target.name, target.namespace)
    if annotations:
        holder: dict[str, Any] = patch
        for key in (*target.template, "metadata"):
            holder = holder.setdefault(key, {})
        for key, value in annotations.items():
            holder.setdefault("labels" if key.startswith(LABEL) else "annotations", {})[key.removeprefix(LABEL)] = value
    return patch
