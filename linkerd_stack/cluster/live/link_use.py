"""Who depends on this stack's links: callers here, and the clusters that hold its tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus

from linkerd_stack.access.change import ExportChange
from linkerd_stack.access.traffic import Unreadable
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.paths import api_path
from linkerd_stack.cluster.live.fields import annotations_at, has_fields_of
from linkerd_stack.cluster.live.links import Mirror, has_extension, link_objects, live_link, mirrors_of, remote_members
from linkerd_stack.cluster.live.offers import token_secrets
from linkerd_stack.cluster.live.pods import MESHED, pod_of, unfinished_pods
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.traffic import traffic_of
from linkerd_stack.cluster.live.traffic.proxied_pod import place_of
from linkerd_stack.cluster.writes import MANAGER
from linkerd_stack.render.links import CLUSTER_LABEL, PROBE_LABEL, TOKEN_IN_USE, account_name
from linkerd_stack.render.parts.control_plane import COMPONENT_LABEL
from linkerd_stack.settings import MeshSettings

_TOKEN_SECRET = re.compile(account_name("([^.]+)", "([^.]+)") + "-token")
_LAST_USED = "kubernetes.io/legacy-token-last-used"


@dataclass(frozen=True)
class Token:
    namespace: str
    cluster: str
    name: str
    was_used: bool


@dataclass
class LinkUse:
    cluster: ClusterSnapshot
    settings: MeshSettings
    exports: Sequence[ExportChange] = ()
    """Those that the same update changes."""

    @property
    def mirrored(self) -> set[str]:
        """The clusters that the stack has made a Link to."""
        return {each["metadata"]["name"] for each in link_objects(self.cluster) if has_fields_of(each, MANAGER)}

    @property
    def dropped(self) -> set[str]:
        """Those of them that this update stops mirroring."""
        return self.mirrored - {link.name for link in self.settings.multicluster.active_links if link.mirror}

    @property
    def tokens(self) -> list[Token]:
        every = (each["metadata"] for each in token_secrets(self.cluster)) if has_extension(self.cluster) else ()
        return [
            Token(each["namespace"], match[1], match[2], _LAST_USED in each["labels"])
            for each in every
            if (match := _TOKEN_SECRET.fullmatch(each["name"]))
        ]

    def lost_with(self, name: str) -> set[str]:
        """The Services here that nothing serves once this update has ended the link to that cluster."""
        return {each.place for each in mirrors_of(self.cluster, name) if not self._is_served_without(each)}

    def calls_to(self, name: str) -> tuple[list[str], list[str]]:
        """The calls that would fail without the link to that cluster, and the workloads whose calls are not known."""
        lost = self.lost_with(name)
        pods = list(unfinished_pods(self.cluster, f"{MESHED},!{COMPONENT_LABEL}", whole=True)) if lost else []
        workloads = {place_of(pod): pod_of(pod["metadata"]).workload for pod in pods}
        calls, unreadable = set[str](), set[str]()
        for pod, traffic in traffic_of(self.cluster, self.settings, pods, outbound=True).items():
            if isinstance(traffic, Unreadable):
                unreadable.add(f"{workloads[pod]}: {traffic.why}")
            else:
                calls |= {f"{workloads[pod]} -> {service}" for service in traffic.services & lost}
        return sorted(calls), sorted(unreadable)

    def need_for(self, token: Token) -> list[str] | str:
        """The Services that its holder mirrors with it, or why that is not known."""
        if not token.was_used:
            return []
        try:
            link = live_link(self.cluster, self.settings, token.cluster, namespace=token.namespace)
            remote, known_as = link.remote(), link.known_as or ""
            selector = f"{PROBE_LABEL}=true,{CLUSTER_LABEL}={known_as}"
            probes = remote.list(api_path("v1", "services"), whole=False, labelSelector=selector)
            if not any(annotations_at(each).get(TOKEN_IN_USE) == token.name for each in probes):
                return []
            return [each.place for each in mirrors_of(remote, known_as)]
        except ClusterError as problem:
            # In the last step of unlinking, nothing is mirrored, and the other side may have gone first.
            is_revoked = getattr(problem, "code", None) == HTTPStatus.UNAUTHORIZED
            return [] if is_revoked and not any(mirrors_of(self.cluster, token.cluster)) else str(problem)

    def _is_served_without(self, mirror: Mirror) -> bool:
        namespace, local = mirror.service["metadata"]["namespace"], mirror.local_member
        if {cluster for _, cluster in remote_members(mirror.service)} - self.dropped:
            return True
        leaving = {(each.namespace, each.service) for each in self.exports if "federated" in each.before - each.after}
        return bool(local and (namespace, local) not in leaving and self.cluster.has_ready_endpoint(namespace, local))
