"""A federation, or a split to a mirror, sends a workload's requests to another cluster, which must admit them too."""

from collections.abc import Iterator

from linkerd_stack.access.gate import ANY_MESHED_POD
from linkerd_stack.access.linked import LinkedAccess
from linkerd_stack.findings import Finding, error, warning
from linkerd_stack.render.traits.exports import mirror_name
from linkerd_stack.render.traits.members import TraitTarget
from linkerd_stack.settings.multicluster import Link
from linkerd_stack.settings.traits import ExportMode


def check(ours: LinkedAccess, theirs: LinkedAccess, link: Link, their_file: str) -> Iterator[Finding]:
    mirrors = {
        (member.namespace, mirror_name(service, mode, link.name)): (member, mode)
        for member in (each.member for each in theirs.declared.directory.by_name.values() if link.mirror)
        for service in member.services
        for mode in member.exports
    }
    for member in (each.member for each in ours.declared.directory.by_name.values()):
        senders = {name: f"split.{name}" for name, weight in (member.traits.split or {}).items() if weight}
        for service in member.services if "federated" in member.exports else ():
            senders.setdefault(mirror_name(service, "federated", None), "export")
        for name, trait in senders.items():
            if not (mirror := mirrors.get((member.namespace, name))):
                continue
            admitted = list(_admitted(ours, member, theirs, *mirror))
            if denying := [port for port, is_admitted in admitted if not is_admitted]:
                path = f"{member.path}.traits.{trait}"
                message = (
                    f"{name} sends requests to {mirror[0]} of {link.name}, which on port {denying[0]} would not admit "
                    f"every caller that {member} admits here. Give it that port and those callers in {their_file}."
                )
                if trait != "export":
                    yield error("split-not-admitted", path, message)
                else:
                    # A new caller has to be in one of the two files first.
                    yield (warning if len(denying) < len(admitted) else error)("federation-differs", path, message)


def _admitted(
    ours: LinkedAccess, member: TraitTarget, theirs: LinkedAccess, backend: TraitTarget, mode: ExportMode
) -> Iterator[tuple[int, bool]]:
    """For each caller of each port and route of `member`: the Service's port, and whether `backend` admits it."""
    everyone, gateway = f"*.{ours.declared.config.identity_suffix}", ours.declared.directory.gateway
    for dialled, port in member.service_ports:
        their_port = dict(backend.service_ports).get(dialled)
        if backend.ports and not their_port:
            yield dialled, False
            continue
        whole = ours.declared.access(str(member), port), theirs.declared.access(str(backend), their_port)
        for request in whole[0].gate.requests | whole[1].gate.requests:
            own = ours.declared.access(str(member), port, request).gate
            other = theirs.declared.access(str(backend), their_port, request).gate
            callers = {name for each in own.authorizations for name in each.identities or (ANY_MESHED_POD,)}
            for caller in (everyone if each == ANY_MESHED_POD else each for each in callers - {gateway}):
                arrives_as = theirs.declared.directory.gateway if mode == "gateway" else caller
                yield dialled, bool(other.addresses_for(arrives_as))
