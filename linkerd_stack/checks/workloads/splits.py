"""A split sends callers to other Services, whose workloads must admit them too."""

from collections.abc import Iterator, Sequence

from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.findings import Finding, error
from linkerd_stack.render.traits.annotations import ResolvedWorkload
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.settings import MeshSettings


def check(settings: MeshSettings, everyone: Sequence[ResolvedWorkload]) -> Iterator[Finding]:
    steered: dict[tuple[str, str], TraitTarget] = {}
    for member in (each.member for each in everyone):
        traits = member.traits
        for service in (
            member.services
            if traits.split or any(own and own.routes for own in (traits.retries, traits.timeouts))
            else ()
        ):
            if (first := steered.setdefault((member.namespace, service), member)) is not member:
                message = f"{first} already has a split or routes on the Service {service}; keep them in one place."
                yield error("trait-conflict", f"{member.path}.traits", message)
    if splitting := [each.member for each in everyone if each.member.traits.split and each.member.services]:
        declared = DeclaredAccess(settings, everyone)
        behind = {(each.member.namespace, name): each.member for each in everyone for name in each.member.services}
        for member in splitting:
            for name in (
                name for name, weight in (member.traits.split or {}).items() if weight and name not in member.services
            ):
                yield from _backend(declared, member, name, behind.get((member.namespace, name)))


def _is_mirror(settings: MeshSettings, name: str) -> bool:
    """Its rules are in another stack's file, which `check` compares."""
    links = [link.name for link in settings.multicluster.active_links if link.mirror]
    return bool(links) and name.endswith(tuple(f"-{end}" for end in (*links, "federated")))


def _backend(
    declared: DeclaredAccess, member: TraitTarget, name: str, backend: TraitTarget | None
) -> Iterator[Finding]:
    path = f"{member.path}.traits.split.{name}"
    if not member.service_ports:
        yield error("unknown-port", path, f"{member} declares no port to split; add `ports` to it.")
    for dialled, port in member.service_ports:
        own = declared.access(str(member), port)
        if not backend:
            if (own.gate.server or not own.open_to_all) and not _is_mirror(declared.settings, name):
                message = (
                    f"no workload has the Service {name}, so its pods may not admit the same callers as {member}. "
                    "Declare it, with the same rules."
                )
                yield error("split-not-admitted", path, message)
        elif (target := dict(backend.service_ports).get(dialled)) is None:
            yield error("unknown-port", path, f"{backend} has no Service port {dialled}, so its share would fail.")
        else:
            requests = own.gate.requests | declared.access(str(backend), target).gate.requests
            gates = [
                (declared.access(str(backend), target, each).gate, declared.access(str(member), port, each).gate)
                for each in requests
            ]
            denies = not all(theirs.covers(ours) for theirs, ours in gates)
            if denies or not all(ours.covers(theirs) for theirs, ours in gates):
                how = f"deny callers that {member} admits" if denies else f"admit callers that {member} denies"
                message = f"on port {dialled}, {backend} would {how}. Give it the same rules."
                yield error("split-not-admitted", path, message)
