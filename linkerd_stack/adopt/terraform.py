"""Finds the mesh in a Terraform state, and proves that it is the one in the cluster."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from linkerd_stack import versions
from linkerd_stack.adopt.origin import SINGLE_CHART, Origin, ReleaseOrigin, single_chart_refusal
from linkerd_stack.adopt.running import RunningMesh
from linkerd_stack.adopt.state import StateResource
from linkerd_stack.cluster.live.certificates import certificate_in
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.findings import Finding, Refused, error
from linkerd_stack.pki import fingerprints
from linkerd_stack.render.objects import Reference
from linkerd_stack.render.parts import ADOPTED_PARTS
from linkerd_stack.render.values import value_at
from linkerd_stack.settings.releases import HelmFlags

_UPSTREAM = (versions.STABLE_REPOSITORY, versions.EDGE_REPOSITORY)
_ROOT_MODULE = "root"
_WRONG_STATE = "The state is of another cluster, or out of date. Check the stack's context, and pull the state again."


@dataclass(frozen=True)
class TerraformMesh:
    resources: list[StateResource]
    """The whole state."""
    module: str
    releases: dict[str, StateResource]
    """By upstream chart."""

    @property
    def own_resources(self) -> list[StateResource]:
        """The module's resources for the mesh. It installs other add-ons too."""
        namespaces = {_namespace(release) for release in self.releases.values()}

        def is_own(resource: StateResource) -> bool:
            named = "linkerd" in resource.name or resource.name.startswith("webhook_issuer")
            if not (found := resource.object):
                return named and resource.type.startswith("tls_")
            return found.name in namespaces if found.kind == "Namespace" else named and found.namespace in namespaces

        return [*self.releases.values(), *(r for r in self.resources if r.module == self.module and is_own(r))]

    @property
    def origin(self) -> Origin:
        objects = {resource.object: resource for resource in self.own_resources if resource.object}
        keys = {found: key for found, resource in objects.items() if (key := _secret_data(resource, "tls.key"))}
        releases = {chart: _release_origin(release) for chart, release in self.releases.items()}
        return Origin(releases, frozenset(objects), keys)

    def differences(self, mesh: RunningMesh, cluster: ClusterSnapshot) -> Iterator[Finding]:
        """What shows that the state is not of this mesh."""
        recorded = _recorded_values(self.releases[versions.CONTROL_PLANE_CHART])
        webhooks = value_at(mesh.control_plane.given, "proxyInjector.caBundle")
        for what, ours, live in [
            ("trust anchor", value_at(recorded, "identityTrustAnchorsPEM"), mesh.roots),
            ("webhook root", value_at(recorded, "proxyInjector.caBundle"), webhooks),
        ]:
            if fingerprints(ours) and fingerprints(ours) != fingerprints(live):
                yield _other_root(what, ours, live)
        for resource in self.own_resources:
            if not (found := resource.object) or found.kind not in ("Namespace", "Secret"):
                continue
            if ours := _secret_data(resource, "tls.crt"):
                live = certificate_in(cluster, found.namespace or "", found.name)
                if fingerprints(ours) != fingerprints(live):
                    yield _other_root(f"root in the {found}", ours, live)
            uid = resource.metadata.get("uid")
            if found.kind == "Namespace" and uid and uid != value_at(cluster.find(found), "metadata.uid"):
                message = f"the cluster's {found} is not the one that Terraform made: its UID differs. {_WRONG_STATE}"
                yield error("state-of-another-cluster", "", message)


def find_mesh(resources: list[StateResource], module: str | None = None) -> TerraformMesh:
    """`module` chooses between several. Raises Refused."""
    releases = [resource for resource in resources if resource.type == "helm_release"]
    planes = [release for release in releases if _chart(release) in (versions.CONTROL_PLANE_CHART, SINGLE_CHART)]
    if not planes:
        message = (
            f"the state has no Linkerd mesh: none of its {len(releases)} Helm releases is of the chart "
            f"{versions.CONTROL_PLANE_CHART}. Check the folder and workspace that it was pulled from."
        )
        raise Refused([error("no-mesh", "", message)])
    chosen = [plane for plane in planes if module in (None, plane.module or _ROOT_MODULE)]
    if len(chosen) != 1:
        choices = ", ".join(plane.module or _ROOT_MODULE for plane in planes)
        problem = "the state has several meshes" if chosen else f"the state has no mesh in {module}"
        raise Refused([error("ambiguous-mesh", "", f"{problem}. Choose with --module, from: {choices}.")])
    (plane,) = chosen
    if _chart(plane) == SINGLE_CHART:
        raise single_chart_refusal()
    # With several meshes, a release in another module is another cluster's. The same module's comes last, and wins.
    near = [release for release in releases if len(planes) == 1 or release.module == plane.module]
    near.sort(key=lambda release: release.module == plane.module)
    by_chart = {_chart(release): release for release in near if _chart(release) in ADOPTED_PARTS}
    return TerraformMesh(resources, plane.module, by_chart)


def _chart(release: StateResource) -> str:
    return str(release.metadata.get("chart") or release.attributes.get("chart")).rpartition("/")[2]


def _namespace(release: StateResource) -> str:
    return release.attributes.get("namespace") or "default"


def _secret_data(resource: StateResource, key: str) -> str | None:
    data = resource.attributes.get("data")
    return data.get(key) if isinstance(data, dict) else None


def _recorded_values(release: StateResource) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(release.metadata.get("values", ""))
    return {}


def _release_origin(release: StateResource) -> ReleaseOrigin:
    given = release.attributes
    place, _, chart = str(given.get("chart", "")).rstrip("/").rpartition("/")
    repository = (given.get("repository") or "").rstrip("/") or (place if place.startswith("oci://") else "")
    charts: dict[str, Any] = {}
    if "://" in repository and repository not in _UPSTREAM:
        charts = {"repository": repository}
        charts |= {"username": given["repository_username"]} if given.get("repository_username") else {}
    elif place.startswith(("/", ".")):
        charts = {"path": place}
    # The stack refuses reuse_values, and Terraform's default history has no limit.
    names = HelmFlags.model_fields.keys() - {"timeout", "reuse_values", "max_history", "keyring"}
    defaults = HelmFlags()
    flags = {to_camel(n): given[n] for n in sorted(names) if given.get(n) not in (None, getattr(defaults, n))}
    if given.get("timeout") and given["timeout"] != defaults.timeout.total_seconds():
        flags["timeout"] = f"{given['timeout']}s"
    secret = [entry["name"] for entry in given.get("set_sensitive") or []] + [""] * ("values" in release.sensitive)
    return ReleaseOrigin(
        namespace=_namespace(release),
        name=given["name"],
        chart=chart if charts else None,
        charts=charts,
        password=given.get("repository_password") if "username" in charts else None,
        flags=flags,
        secret_values=frozenset(secret),
    )


def _other_root(what: str, ours: Any, live: Any) -> Finding:
    def short(pem: Any) -> str:
        return ", ".join(sorted(each[:16] for each in fingerprints(pem))) or "missing"

    message = f"the state's {what} is {short(ours)}, but the cluster's is {short(live)}. {_WRONG_STATE}"
    return error("state-of-another-cluster", "", message)


def resources_to_forget(mesh: TerraformMesh, taken: set[Reference]) -> list[StateResource]:
    """What must leave the state, so that turning the mesh off in Terraform destroys nothing."""
    resources = [*mesh.own_resources, *(resource for resource in mesh.resources if resource.object in taken)]
    return sorted({resource.address: resource for resource in resources}.values(), key=lambda each: each.address)
