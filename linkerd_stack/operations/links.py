"""For `status`: whether each link works."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.checks.guards.linked_trust import LINK_NOT_TRUSTED, trust_gaps
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.parallel import for_each
from linkerd_stack.cluster.live.link_health import controller_state, destination_has_connected, refuses_the_token
from linkerd_stack.cluster.live.links import LiveLink, live_links, mirrors_of
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.findings import Finding, error, warning
from linkerd_stack.render.objects import Object

_PATH = "multicluster.links"
_GATEWAY = {True: "answers", False: "does not answer", None: "has not answered yet"}


@dataclass
class LinkRow:
    name: str
    state: str = "connected"
    gateway: str = "none"
    trust: str = "unknown"
    mirrors: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def fail(self, state: str, code: str, message: str) -> None:
        self.state = state
        self.findings.append(error(code, _PATH, message))


def link_rows(live: LiveMesh) -> list[LinkRow]:
    return for_each(lambda link: _row(live, link), live_links(live.cluster, live.settings))


def _row(live: LiveMesh, link: LiveLink) -> LinkRow:
    name = link.name
    row = LinkRow(name, mirrors=sorted(each.place for each in mirrors_of(live.cluster, name)))
    is_wanted = any(each.mirror for each in live.settings.multicluster.active_links if each.name == name)
    if not link.secret or (is_wanted and not link.link):
        row.fail("waiting", "link-waiting", f"the link to {name} is not made yet. Run `pulumi up` there, then here.")
        return row
    if link.link:
        _read_controller(live, link.link, row)
        row.findings += _not_mirrored(link.link)
    else:
        row.state = "not mirrored"
    try:
        if refuses_the_token(link.remote()):
            message = (
                f"{name} no longer accepts this cluster's token. Give it a new one there, and run `pulumi up` here."
            )
            row.fail("revoked", "link-credentials", message)
        else:
            _read_trust(live, link, row)
    except ClusterError as problem:
        # The controller keeps what it has read, so its own state proves nothing now.
        row.state = "unknown" if row.state == "connected" else row.state
        row.findings.append(warning("link-not-checked", _PATH, f"{name} gave no answer from here: {problem}."))
    return row


def _read_trust(live: LiveMesh, link: LiveLink, row: LinkRow) -> None:
    gaps = trust_gaps(live, live.linked.mesh_of(link), surely=True)
    row.trust = "broken" if gaps else "both ways"
    if gaps:
        message = (
            f"requests between this cluster and {link.name} fail, because {', and '.join(gaps)}. "
            "`linkerd-stack link` shows the steps that are missing."
        )
        row.findings.append(error(LINK_NOT_TRUSTED, _PATH, message))


def _read_controller(live: LiveMesh, link: Object, row: LinkRow) -> None:
    namespace, spec = link["metadata"]["namespace"], link["spec"]
    try:
        state = controller_state(live.cluster, namespace, row.name)
        uses_pods = spec.get("remoteDiscoverySelector") or spec.get("federatedServiceSelector")
        finds_pods = not uses_pods or destination_has_connected(live.cluster, live.namespace, row.name)
    except ClusterError as problem:
        row.state = row.gateway = "unknown"
        row.findings.append(warning("link-not-checked", _PATH, f"the controller for {row.name}: {problem}."))
        return
    if not state.has_connected:
        message = f"the controller for {row.name} cannot read that cluster. See its log in the namespace {namespace}."
        row.fail("not connected", "link-unreachable", message)
    elif not finds_pods:
        message = (
            f"linkerd-destination has not read {row.name}, so calls reach no pod there. Run `pulumi up`. If this "
            f"stays, run `kubectl rollout restart -n {live.namespace} deploy/linkerd-destination`."
        )
        row.fail("not connected", "link-unreachable", message)
    if addresses := spec.get("gatewayAddress"):
        row.gateway = f"{addresses} {_GATEWAY[state.gateway_answers]}"
        if state.gateway_answers is False:
            message = (
                f"the gateway of {row.name} does not answer probes at {addresses}, port {spec['probeSpec']['port']}. "
                "If its address has changed, run `pulumi up` there, then here."
            )
            row.findings.append(error("gateway-down", _PATH, message))


def _not_mirrored(link: Object) -> Iterator[Finding]:
    """Such as an export in a namespace that this cluster lacks."""
    status = link.get("status", {})
    failed = [
        "{namespace}/{name}".format(**each["remoteRef"]) + f" ({condition['reason']})"
        for each in [*status.get("mirrorServices", ()), *status.get("federatedServices", ())]
        for condition in each.get("conditions", ())
        if condition["status"] != "True"
    ]
    if failed:
        message = f"these exports of {link['metadata']['name']} are not mirrored: {listed(failed)}."
        yield warning("not-mirrored", _PATH, message)
