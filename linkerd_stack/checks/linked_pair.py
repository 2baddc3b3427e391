"""What must agree between the settings of two linked stacks."""

from collections.abc import Iterator

from linkerd_stack.access.addresses import Addresses
from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.linked import LinkedAccess
from linkerd_stack.checks import shared_requests
from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.checks.linked_trust import missing_trust
from linkerd_stack.checks.workloads.exports import remote_callers
from linkerd_stack.findings import Finding, did_you_mean, error, warning
from linkerd_stack.render.traits.exports import DIRECT, mirror_name
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.callers import OtherCaller
from linkerd_stack.settings.linked_files import linked_file
from linkerd_stack.settings.multicluster import Link
from linkerd_stack.settings.stack_file import StackFile


class LinkedPair:
    """The findings are about our settings. Theirs get their own when their file is checked."""

    def __init__(
        self, ours: MeshSettings, our_file: StackFile, link: Link, theirs: MeshSettings, their_file: StackFile
    ) -> None:
        self._ours, self._theirs, self._link = ours, theirs, link
        self._our_file, self._there = our_file, their_file.path
        self._path = f"multicluster.links[{ours.multicluster.links.index(link)}]"
        self._access = LinkedAccess(DeclaredAccess(ours), {link.name: theirs})
        self._their_access = LinkedAccess(DeclaredAccess(theirs))
        self._members = [each.member for each in self._access.declared.directory.by_name.values()]
        self._back = next(
            (each for each in theirs.multicluster.active_links if each.name == ours.multicluster.name), None
        )
        everyone = list(self._access.declared.directory.by_name.values())
        self._callers = [each for each in remote_callers(ours, everyone) if each[1].cluster == link.name]

    def findings(self) -> Iterator[Finding]:
        if mismatch := list(self._names()):
            yield from mismatch
            return
        yield from self._one_sided()
        yield from missing_trust(self._path, {self._our_file.name: self._ours, str(self._link.stack): self._theirs})
        yield from self._identities()
        yield from self._pod_ranges()
        yield from self._taken_names()
        yield from shared_requests.check(self._access, self._their_access, self._link, self._there)
        for path, caller, _ in self._callers:
            yield from self._caller(path, caller)

    def _names(self) -> Iterator[Finding]:
        own, name = self._ours.multicluster.name, self._theirs.multicluster.name
        if name and name != self._link.name:
            message = (
                f"{self._there} calls its cluster `{name}`, not `{self._link.name}`. Correct the name or the stack."
            )
            yield error("link-name-mismatch", f"{self._path}.name", message)
            return
        for each in self._theirs.multicluster.active_links:
            if linked_file(self._our_file, each) == self._our_file.path and each.name != own:
                message = f"{self._there} calls this cluster `{each.name}`, not `{own}`. Use one name in both files."
                yield error("link-name-mismatch", "multicluster.name", message)

    def _one_sided(self) -> Iterator[Finding]:
        """One file has to be the first to list the other. That is harmless until a rule counts on the link."""
        name = self._link.name
        if not self._back:
            entry = f"{{name: {self._ours.multicluster.name}, stack: {self._our_file.name}}}"
            message = (
                f"{self._there} has no link to this cluster, so no call can cross. Enable multicluster there, with "
                f"`name: {name}`, and add {entry} to its links."
            )
            yield (error if self._callers else warning)("link-one-sided", self._path, message)
        elif not self._back.mirror and (paths := [path for path, _, member in self._callers if member]):
            message = f"{self._there} has `mirror: false` for this cluster, so nothing in {name} can call it."
            # In unlinking, the calls must end before the rules that admit them.
            yield warning(
                "link-one-sided", paths[0], f"{message} Remove that, or after `pulumi up` there, this caller."
            )

    def _identities(self) -> Iterator[Finding]:
        ours, theirs = self._ours.control_plane.namespace, self._theirs.control_plane.namespace
        if ours != theirs:
            message = (
                f"the control plane is in `{ours}` here, and in `{theirs}` in {self._there}. Linkerd would find no "
                "identity for the other cluster's pods, and call them without mTLS. Use one namespace in both."
            )
            yield error("link-namespaces-differ", self._path, message)
        assumed, real = self._link.trust_domain or self._ours.identity_domain, self._theirs.identity_domain
        if assumed != real:
            message = (
                f"the trust domain of {self._there} is {real}, not {assumed}, so rules would name the wrong "
                f"identities. Give this link `trustDomain: {real}`."
            )
            yield (error if self._callers or self._link.trust_domain else warning)(
                "link-trust-domain", self._path, message
            )

    def _pod_ranges(self) -> Iterator[Finding]:
        sides = ((self._access, not self._back or self._back.mirror), (self._their_access, self._link.mirror))
        direct = [
            f"{home}/{name}"
            for side, is_mirrored in sides
            if is_mirrored
            for home, name, mode in side.exports
            if mode in DIRECT
        ]
        if not direct:
            return
        ours, theirs = (Addresses.of(each.multicluster.pod_networks) for each in (self._ours, self._theirs))
        if shared := ours & theirs:
            message = (
                f"this cluster and {self._link.name} both have pods in {listed(shared.networks())}, so a direct call "
                f"to {listed(direct)} could reach the wrong pod. Use `export: gateway`, or give them separate ranges."
            )
            yield error("pod-networks-overlap", "multicluster.podNetworks", message)
        elif not ours:
            message = (
                f"{listed(direct)} can be called directly only if the two clusters' pods have separate addresses. "
                "List this cluster's in multicluster.podNetworks, so that they can be compared."
            )
            yield warning("link-not-checked", "multicluster", message)
        if theirs and self._back and self._back.mirror:
            yield from self._outside_cluster_networks(theirs)

    def _outside_cluster_networks(self, theirs: Addresses) -> Iterator[Finding]:
        if not (outside := theirs - self._access.declared.config.cluster_networks):
            return
        shut = {
            str(member)
            for member in self._members
            if not DIRECT.isdisjoint(member.exports)
            for access, _ in self._access.rows(member)
            if access.gate.default.startswith("cluster-")
            or any(grant.within and grant.cluster == self._link.name for grant in access.grants)
        }
        if shut:
            message = (
                f"{self._link.name} has pods in {listed(outside.networks())}, but {listed(shut)} admits only "
                "clusterNetworks. Add that range to it, or name the callers in a rule without `clusterOnly`."
            )
            yield error("caller-locked-out", "clusterNetworks", message)

    def _taken_names(self) -> Iterator[Finding]:
        members = (each.member for each in self._their_access.declared.directory.by_name.values())
        theirs = {(member.namespace, name): member for member in members for name in member.services}
        for member in self._members if self._back and self._back.mirror else ():
            for mode in member.exports:
                for name in (mirror_name(each, mode, self._ours.multicluster.name) for each in member.services):
                    if holder := theirs.get((member.namespace, name)):
                        message = f"its mirror would be {name}, but in {self._there} that is a Service of {holder}."
                        yield error(
                            "cannot-export", f"{member.path}.traits.export", f"{message} Rename one of the two."
                        )

    def _caller(self, path: str, caller: OtherCaller) -> Iterator[Finding]:
        name, cluster, directory = caller.workload, self._link.name, self._their_access.declared.directory
        if not name or name.endswith("/*"):
            return
        if not (found := directory.by_name.get(name)):
            other = f" Declare it there, or write {{cluster: {cluster}, serviceAccount: {name}}}."
            hint = did_you_mean(name, directory.by_name) or other
            yield error("unknown-caller", f"{path}.workload", f"{self._there} declares no workload {name}.{hint}")
        elif found.member.is_machines:
            message = (
                f"{name} of {cluster} is a machine group. Write {{identity: {directory.identities(found.member)[0]}}}."
            )
            yield error("unknown-caller", f"{path}.workload", message)
        elif not found.meshed:
            message = f"{name} is not meshed in {self._there}, so it has no identity, and cannot call another cluster."
            yield error("caller-not-meshed", path, message)
        elif (account := directory.service_account(name)) != (
            self._access.declared.directory.service_account(name) or name
        ):
            message = (
                f"in {cluster}, {name} runs as the service account {account}, which this rule would not admit. "
                f"Write {{cluster: {cluster}, serviceAccount: {account}}}."
            )
            yield error("caller-locked-out", path, message)
