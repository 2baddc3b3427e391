"""The members that an update brings to federated Services, here and in the linked clusters, and who calls those."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from linkerd_stack.access.change import AccessChange
from linkerd_stack.access.endpoints import Endpoint, MeshConfig
from linkerd_stack.access.joins import Join, Member, Turnaway, at_risk, turned_away
from linkerd_stack.access.pods import Namespace, PodGroup, Services, running_endpoint
from linkerd_stack.access.policies import Policies
from linkerd_stack.access.traffic import Unreadable
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.endpoints import policy_objects
from linkerd_stack.cluster.live.fields import annotations_at
from linkerd_stack.cluster.live.link_use import LinkUse
from linkerd_stack.cluster.live.links import LiveLink, live_links, remote_members
from linkerd_stack.cluster.live.mesh import linked_meshes
from linkerd_stack.cluster.live.pods import MESHED, pod_of, unfinished_pods
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.render.links import LOCAL_MEMBER, MIRROR_LABEL, Offer
from linkerd_stack.render.objects import Object
from linkerd_stack.render.parts.control_plane import COMPONENT_LABEL
from linkerd_stack.render.traits.exports import mirror_name, modes_in
from linkerd_stack.render.values import map_at

_APPLICATIONS = f"{MESHED},!{COMPONENT_LABEL},!linkerd.io/extension"
_NO_COUNTS = Unreadable("a link cannot read proxies")


class Federations:
    """Contacts a linked cluster only if a member is new."""

    def __init__(self, cluster: ClusterSnapshot, access: AccessChange, offers: Mapping[str, Offer] | None) -> None:
        """`offers` is None where the update makes no link."""
        self._cluster, self._access, self._offers, self._settings = cluster, access, offers, access.declared.settings
        self._meshes = linked_meshes(cluster, self._settings)

    def turnaways(self) -> Iterator[Turnaway]:
        for each in self._access.update.exports:
            if "federated" in each.after - each.before:
                yield from self._of_export(each.namespace, each.service)
        for link in self._new_links() if self._offers is not None else ():
            yield from self._of_link(link)

    @cached_property
    def _links(self) -> dict[str, LiveLink]:
        return {each.name: each for each in live_links(self._cluster, self._settings, self._offers)}

    def _new_links(self) -> Iterator[LiveLink]:
        for wanted in (each for each in self._settings.multicluster.active_links if each.mirror):
            link = self._links[wanted.name]
            # A mesh in the same program gives its offer only after the guards have run.
            may_get_one = not wanted.stack and wanted.name not in self._settings.link_credentials
            if not map_at(link.link or {}, ("spec", "federatedServiceSelector")) and (link.offer or may_get_one):
                yield link

    def _of_export(self, namespace: str, name: str) -> Iterator[Turnaway]:
        subject = f"{namespace}/{name} of this cluster"
        path = api_path("v1", "services", namespace, mirror_name(name, "federated", ""))
        if not (new := self._own_member(namespace, name, is_new=True)) or not new.pods:
            return
        if own := self._cluster.get(path):
            yield from self._here(Join(subject, own, None, new, self._present(own, None)))
        # A cluster that has never used its token has yet to make its link, and that update is judged there.
        readers = {each.cluster for each in LinkUse(self._cluster, self._settings).tokens if each.was_used}
        for link in (each for each in self._links.values() if each.secret or each.offer or each.name in readers):
            try:
                if link.calls_back() and (theirs := link.remote().get(path)):
                    join = Join(subject, theirs, link.name, new, self._present(theirs, link.name))
                    callers = self._pods_of(link, None, _APPLICATIONS)
                    for caller, denials in at_risk(join, [PodGroup(each.name, each, each) for each in callers]).items():
                        yield from turned_away(join, caller, denials, [_NO_COUNTS])
            except ClusterError as problem:
                yield Turnaway(subject, f"the callers in {link.name} are not known: {problem}", False)

    def _of_link(self, link: LiveLink) -> Iterator[Turnaway]:
        for own in self._cluster.list(api_path("v1", "services"), labelSelector=f"{MIRROR_LABEL}=true"):
            members = self._members_of(own, None)
            if not members or any(cluster == link.name for _, cluster in members):
                continue
            namespace, name = own["metadata"]["namespace"], members[0][0]
            try:
                new: Member | Unreadable | None = self._member_in(link, namespace, name)
            except ClusterError as problem:
                new = Unreadable(str(problem))
            if new:
                yield from self._here(
                    Join(f"{namespace}/{name} of {link.name}", own, None, new, self._present(own, None))
                )

    def _here(self, join: Join) -> Iterator[Turnaway]:
        """Reads only the proxies of callers that would be denied."""
        facts, control_plane = self._access.cluster, self._settings.control_plane.namespace
        risks = at_risk(join, [each for each in facts.meshed_groups() if each.next.namespace != control_plane])
        traffic = facts.traffic(risks, outbound=True)
        for caller, denials in risks.items():
            places = (f"{caller.next.namespace}/{pod}" for pod in caller.pods)
            yield from turned_away(join, caller, denials, [traffic[each] for each in places if each in traffic])

    def _members_of(self, federated: Object, home: str | None) -> list[tuple[str, str | None]]:
        """Each Service with its cluster. None stands for this one."""
        own, local = home and self._links[home].known_as, annotations_at(federated).get(LOCAL_MEMBER)
        remote = [(name, None if cluster == own else cluster) for name, cluster in remote_members(federated)]
        return [*remote, *([(local, home)] if local else ())]

    def _present(self, federated: Object, home: str | None) -> list[Member] | None:
        namespace, members = federated["metadata"]["namespace"], []
        for name, cluster in self._members_of(federated, home):
            if cluster is None:
                members.append(self._own_member(namespace, name, is_new=False))
            elif cluster not in self._links:
                return None
            else:
                try:
                    members.append(self._member_in(self._links[cluster], namespace, name))
                except ClusterError:
                    return None
        return list(filter(None, members))

    def _own_member(self, namespace: str, name: str, *, is_new: bool) -> Member | None:
        access, service = self._access, self._cluster.get(api_path("v1", "services", namespace, name))
        if not service or not (selector := service["spec"].get("selector")):
            return None
        groups = access.cluster.groups(namespace, selector)
        if is_new:
            return Member(service, [after for each in groups for _, after in access.versions(each)], access.after)
        return Member(service, [each.now for each in groups if each.now], access.before)

    def _member_in(self, link: LiveLink, namespace: str, name: str) -> Member | None:
        remote = link.remote()
        service = remote.get(api_path("v1", "services", namespace, name))
        if not service or "federated" not in modes_in(service["metadata"].get("labels", {}), ""):
            return None
        if not (selector := service["spec"].get("selector")):
            raise ClusterError(f"the Service {namespace}/{name} of {link.name} has no selector")
        pods = self._pods_of(link, namespace, ",".join(map("=".join, selector.items())))
        return Member(
            service, pods, remote.once("policies", lambda: Policies(policy_objects(remote), self._config(link)))
        )

    def _pods_of(self, link: LiveLink, namespace: str | None, selector: str) -> list[Endpoint]:
        config, pods = self._config(link), []
        for pod in unfinished_pods(link.remote().client, selector, namespace, whole=True):
            home, _, name = pod_of(pod["metadata"]).workload.split("/")
            pods.append(running_endpoint(f"{home}/{name}", pod, Namespace(home, {}, {}, Services()), config))
        return pods

    def _config(self, link: LiveLink) -> MeshConfig:
        mesh = self._meshes.mesh_of(link)
        return MeshConfig.of(mesh.values, mesh.namespace)
