"""The settings that describe a running mesh, in the shape of the stack file. Each secret in them is a SecretStr."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import SecretStr

from linkerd_stack import versions
from linkerd_stack.adopt.origin import Origin, ReleaseOrigin
from linkerd_stack.adopt.roots import trust_settings
from linkerd_stack.adopt.running import RunningMesh
from linkerd_stack.adopt.secrets import revealed, with_secrets_marked
from linkerd_stack.adopt.values import extra_values
from linkerd_stack.cluster.live.installation import SecretSource
from linkerd_stack.cluster.writes.helm import GATEWAY_CRDS
from linkerd_stack.render.objects import Reference
from linkerd_stack.render.parts import ADOPTED_PARTS, enabled_parts
from linkerd_stack.render.parts.cni import WAIT_CONTAINER
from linkerd_stack.render.proxy import SHARED_VALUES
from linkerd_stack.render.values import merge_values, nested, value_at
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import AuthorityName, authorities
from linkerd_stack.settings.parse import parse_settings
from linkerd_stack.settings.trust import INITIAL_ROOT

Data = dict[str, Any]
ReadSecretSource = Callable[[str, str], SecretSource]
"""From a namespace and the name of a Secret in it."""

_ALWAYS_WRITTEN = ("version", "ha", "controlPlane.namespace", "cni.enabled")


def adopted_settings(mesh: RunningMesh, origin: Origin, secret_source: ReadSecretSource) -> Data:
    flat = _mesh_wide(mesh) | _parts(mesh, origin)
    defaults = MeshSettings().model_dump(mode="json", by_alias=True)
    data = nested({key: v for key, v in flat.items() if key in _ALWAYS_WRITTEN or v != value_at(defaults, key)})
    settings = parse_settings(revealed(data)).settings
    for part in enabled_parts(settings):
        installed = mesh.releases[part.chart]
        values = extra_values(part, _without_wait(installed.given), installed.defaults)
        marked = with_secrets_marked(values, origin.releases[part.chart].secret_values)
        data = merge_values(data, nested({f"{part.setting}.values": marked or None}))
    for authority in authorities(settings).values():
        issued = secret_source(authority.namespace, authority.issues[0].secret_name)
        trust, key = trust_settings(authority, _live_bundle(mesh, authority.name, issued), issued, origin)
        paths = {authority.path: trust or None, f"{authority.keys_path}.{INITIAL_ROOT}": key}
        data = merge_values(data, nested(paths))
    return data


def _live_bundle(mesh: RunningMesh, authority: AuthorityName, issued: SecretSource) -> str:
    if authority == "identity":
        return mesh.roots
    part = next(part for part in ADOPTED_PARTS.values() if authority in part.bundle_values)
    # With injectCaFrom there is no such value, and cert-manager injects its Issuer's certificate.
    return str(value_at(mesh.values(part.chart), part.bundle_values[authority]) or issued.signing_certificate)


def _mesh_wide(mesh: RunningMesh) -> Data:
    values = mesh.values(versions.CONTROL_PLANE_CHART)
    domain = values.get("clusterDomain")
    flat = {
        "version": str(mesh.version),
        "ha": bool(values.get("enablePodAntiAffinity")) and str(values.get("controllerReplicas")) != "1",
        "clusterDomain": domain,
        "trustDomain": None if values.get("identityTrustDomain") in ("", domain) else values.get("identityTrustDomain"),
        "clusterNetworks": _items(values.get("clusterNetworks")),
        "defaultInboundPolicy": value_at(values, "proxy.defaultInboundPolicy"),
        **{shared.setting: value_at(values, shared.control_plane) for shared in SHARED_VALUES},
    }
    if mesh.uses_cni:
        # The CNI writes the iptables rules, so the control plane's values for them have had no effect.
        cni = mesh.values(versions.CNI_CHART)
        rules = ("proxy.skipInboundPorts", "proxy.skipOutboundPorts", "proxy.iptablesMode")
        flat |= {shared.setting: cni.get(shared.cni) for shared in SHARED_VALUES if shared.setting in rules}
    mode = flat["proxy.iptablesMode"]
    return flat | {
        "proxy.gid": None if str(flat["proxy.gid"]) == "-1" else flat["proxy.gid"],
        "proxy.iptablesMode": None if mode == (mesh.version.iptables_mode or "legacy") else mode,
        "proxy.skipInboundPorts": _items(flat["proxy.skipInboundPorts"]),
        "proxy.skipOutboundPorts": _items(flat["proxy.skipOutboundPorts"]),
        "ipv6": flat["ipv6"] is False,
    }


def _parts(mesh: RunningMesh, origin: Origin) -> Data:
    crds = mesh.releases.get(versions.CRDS_CHART)
    used = {chart: chart in mesh.releases for chart in ADOPTED_PARTS} | {
        # The stack can only manage a CRD release in the control plane's namespace.
        versions.CRDS_CHART: bool(crds and crds.namespace == mesh.control_plane.namespace),
        versions.CNI_CHART: mesh.uses_cni,
    }
    main = origin.releases[versions.CONTROL_PLANE_CHART]
    passwords = [SecretStr(each.password) for chart, each in origin.releases.items() if used[chart] and each.password]
    flat: Data = {
        "charts": main.charts or None,
        "chartsPassword": passwords[0] if passwords else None,
        "helm": main.flags or None,
        "certManager.namespace": mesh.cert_manager_namespace,
    }
    for chart, part in ADOPTED_PARTS.items():
        own: Data = {part.switch: used[chart]} if part.switch else {}
        if used[chart]:
            own |= _release(chart, origin.releases[chart], main, mesh.version)
            if part.has_namespace:
                name = mesh.releases[chart].namespace
                own |= {"namespace": name, "createNamespace": origin.made(Reference("v1", "Namespace", "", name))}
            own |= {key: mesh.values(chart).get(key) or None for key in part.adopted_values}
        flat |= {f"{part.setting}.{key}": value for key, value in own.items()}
    if crds and used[versions.CRDS_CHART]:
        flat["crds.gatewayAPI"] = any(f"name: {name}" in crds.manifest for name in GATEWAY_CRDS) or None
    return flat | (_cni(mesh, origin) if mesh.uses_cni else {})


def _release(chart: str, own: ReleaseOrigin, main: ReleaseOrigin, version: versions.LinkerdVersion) -> Data:
    defaults = MeshSettings().helm.model_dump(mode="json", by_alias=True)
    flags = {name: value for name, value in (defaults | own.flags).items() if value != (defaults | main.flags)[name]}
    return {
        "releaseName": None if own.name == chart else own.name,
        "chart": None if own.chart == chart else own.chart,
        "charts": None if own.charts == main.charts else own.charts or {"repository": version.repository},
        "helm": flags or None,
    }


def _cni(mesh: RunningMesh, origin: Origin) -> Data:
    release = mesh.releases[versions.CNI_CHART]
    policy = Reference("networking.k8s.io/v1", "NetworkPolicy", release.namespace, f"{release.namespace}-default-deny")
    containers = release.given.get("extraInitContainers") or []
    wait: Data = next((each for each in containers if value_at(each, "name") == WAIT_CONTAINER), {})
    file = re.search(r"test -f \S*/([^/\s]+)", " ".join(map(str, wait.get("command", []))))
    return {
        "cni.networkPolicies": origin.made(policy),
        "cni.wait.enabled": bool(wait),
        "cni.wait.image": wait.get("image"),
        "cni.wait.file": file and file[1],
    }


def _without_wait(given: Data) -> Data:
    """The stack writes that container itself."""
    others = [each for each in given.get("extraInitContainers") or [] if value_at(each, "name") != WAIT_CONTAINER]
    rest = {key: value for key, value in given.items() if key != "extraInitContainers"}
    return rest | {"extraInitContainers": others} if others else rest


def _items(text: object) -> list[str]:
    return [item.strip() for item in str(text or "").split(",") if item.strip()]
