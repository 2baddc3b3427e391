"""The multicluster extension: the gateway, a controller for each link, and the accounts of linked clusters."""

from linkerd_stack.render.images import ChartImage, linkerd_image, mirrored
from linkerd_stack.render.links import (
    EXCLUDED_ANNOTATIONS,
    EXCLUDED_LABELS,
    LinkPlace,
    Offer,
    OfferedGateway,
    account_name,
    controller_name,
)
from linkerd_stack.render.objects import Object, ingress_policy, namespace_object, pod_security, tcp_ports
from linkerd_stack.render.parts.part import Part
from linkerd_stack.render.trust_readers import trust_readers
from linkerd_stack.render.values import merge_values, nested, value_at
from linkerd_stack.settings.multicluster import Link
from linkerd_stack.settings.releases import Values
from linkerd_stack.versions import MULTICLUSTER_CHART

GATEWAY = "linkerd-gateway"
GATEWAY_PORTS = ("mc-gateway", "mc-probe")
EXTENSION = {"linkerd.io/extension": "multicluster"}
CONTROLLER_ADMIN_PORT = 9999

_CONTROLLERS, _LOCAL = controller_name("*"), "linkerd-local-service-mirror"
_PAUSE = "registry.k8s.io/pause:3.2"
_RESOURCES = {"requests": {"cpu": "100m", "memory": "50Mi"}, "limits": {"memory": "250Mi"}}
_HA_OVERLAY = {
    "enablePodAntiAffinity": True,
    "gateway": {"replicas": 3},
    "localServiceMirror": {"replicas": 3, "resources": _RESOURCES},
    "controllerDefaults": {"replicas": 3, "enablePodAntiAffinity": True, "resources": _RESOURCES},
}


class MulticlusterPart(Part):
    setting = "multicluster"
    title = "the multicluster extension"
    chart = MULTICLUSTER_CHART
    since = "2.18"
    is_adopted = False
    is_extension = True
    owned = {
        "linkerdVersion": "version",
        "linkerdNamespace": "controlPlane.namespace",
        "identityTrustDomain": "trustDomain",
        "createNamespaceMetadataJob": "multicluster.createNamespace",
        **dict.fromkeys(("controllers", "controllerDefaults.gateway"), "multicluster.links"),
        **dict.fromkeys(("remoteMirrorServiceAccount", "remoteMirrorServiceAccountName"), "multicluster.links"),
        "localServiceMirror.federatedServiceSelector": "Remove it. Use the trait `export: federated`",
        "gateway.name": "Remove it. Linked clusters know the gateway by this name",
        "gateway.port": "proxy.ports.inbound",
        "gateway.probe.port": "proxy.ports.admin",
        "gateway.probe.path": "Remove it. The gateway's proxy answers probes only on /ready",
        "gateway.enabled": "multicluster.gateway.enabled",
        "gateway.serviceType": "multicluster.gateway.serviceType",
        "gateway.nodePort": "multicluster.gateway.nodePort",
        "gateway.probe.nodePort": "multicluster.gateway.probeNodePort",
        "gateway.loadBalancerSourceRanges": "multicluster.gateway.sourceRanges",
    }
    needed = {
        "gateway.replicas": "calls through the gateway would fail",
        **dict.fromkeys(("controllerDefaults.replicas", "localServiceMirror.replicas"), "mirrors would go stale"),
    }
    restarts = {
        """*.replicas controllers controllerDefaults.gateway remoteMirror* commonLabels createNamespaceMetadataJob
            namespaceMetadata revisionHistoryLimit enablePSP identityTrustDomain linkerdNamespace linkerdVersion
            imagePullSecrets gateway.enabled gateway.service* gateway.loadBalancer* gateway.*odePort
            gateway.probe""": (),
        "gateway": (GATEWAY,),
        "controllerDefaults enableNamespaceCreation serviceMirror*": (_CONTROLLERS,),
        "localServiceMirror nodeSelector tolerations": (_LOCAL,),
        "podAnnotations": (_CONTROLLERS, _LOCAL),
        "enablePodAntiAffinity nodeAffinity": (GATEWAY, _LOCAL),
        "podLabels": (GATEWAY, _CONTROLLERS, _LOCAL),
    }
    read_only_if = [("gateway", "gateway.enabled", True)]

    @property
    def workloads(self) -> tuple[str, ...]:
        own = self.mesh.multicluster
        controllers = (controller_name(link.name) for link in own.links if link.mirror)
        return (*controllers, *[GATEWAY] * own.gateway.enabled, _LOCAL)

    def identity(self, account: str) -> str:
        """Of the pods that run under one of its service accounts."""
        suffix = f"{self.mesh.control_plane.namespace}.{self.mesh.identity_domain}"
        return f"{account}.{self.namespace}.serviceaccount.identity.{suffix}"

    def place_of(self, link: Link) -> LinkPlace:
        mesh = self.mesh
        # Since 2.20 the chart has a Server on the admin port, which admits probes only from `probeNetworks`.
        admits_probes = mesh.multicluster.gateway.enabled and mesh.version.at_least("2.20") and mesh.probe_networks
        return LinkPlace(link.name, self.namespace, mesh.control_plane.namespace, link.mirror, bool(admits_probes))

    def offer(self, link: Link, server: str, authority: str, token: str, gateway: OfferedGateway | None) -> Offer:
        return Offer(
            cluster=str(self.mesh.multicluster.name),
            to=link.name,
            server=server,
            authority=authority,
            token=token,
            token_name=link.tokens[-1],
            cluster_domain=self.mesh.cluster_domain,
            trust_domain=self.mesh.identity_domain,
            control_plane_namespace=self.mesh.control_plane.namespace,
            controller_identity=self.identity(controller_name(link.name)),
            gateway=gateway,
        )

    def values(self) -> Values:
        settings, own = self.mesh, self.mesh.multicluster
        accounts = sorted(account_name(link.name, token) for link in own.links for token in link.tokens)
        # The chart of 2.18 cannot render a controller's PodDisruptionBudget.
        fix = {} if settings.version.at_least("2.19") else {"enablePodAntiAffinity": False}
        mirrored_clusters = sorted(link.name for link in own.links if link.mirror)
        base = {
            "linkerdVersion": settings.version.tag,
            "linkerdNamespace": settings.control_plane.namespace,
            "identityTrustDomain": settings.identity_domain,
            "createNamespaceMetadataJob": not own.create_namespace,
            "remoteMirrorServiceAccount": bool(accounts),
            "remoteMirrorServiceAccountName": accounts or None,
            "controllers": [{"link": {"ref": {"name": name}}, **fix} for name in mirrored_clusters] or None,
            "controllerDefaults.gateway.enabled": False,
            "localServiceMirror.excludedLabels": ",".join(EXCLUDED_LABELS),
            "localServiceMirror.excludedAnnotations": ",".join(EXCLUDED_ANNOTATIONS),
            "gateway": self._gateway(),
        }
        if settings.image_registry:
            base["namespaceMetadata.image.registry"] = mirrored(_extension_init(self).rpartition("/")[0], settings)
        return merge_values(nested(base), _HA_OVERLAY if settings.ha else {})

    def _gateway(self) -> Values:
        gateway, ports = self.mesh.multicluster.gateway, self.mesh.proxy.ports
        if not gateway.enabled:
            return {"enabled": False}
        flat = {
            "enabled": True,
            "port": ports.inbound,
            "probe.port": ports.admin,
            "serviceType": gateway.service_type,
            "nodePort": gateway.node_port,
            "probe.nodePort": gateway.probe_node_port,
            "loadBalancerSourceRanges": sorted(set(gateway.source_ranges)) or None,
            "pauseImage": mirrored(_PAUSE, self.mesh),
            # A load balancer goes on sending to a pod for a moment after it has been told to stop.
            "deploymentAnnotations": {"config.alpha.linkerd.io/proxy-wait-before-exit-seconds": "15"},
        }
        return nested(flat)

    def namespace_object(self) -> Object:
        security = pod_security("restricted" if self.mesh.cni.enabled else "privileged")
        return namespace_object(self.namespace, EXTENSION | security, {})

    def objects(self) -> dict[str, Object]:
        accounts = [account_name(link.name, token) for link in self.mesh.multicluster.links for token in link.tokens]
        return trust_readers(sorted(accounts), self.namespace, self.mesh.control_plane.namespace) | self._policies()

    def _policies(self) -> dict[str, Object]:
        """The policy that denies comes last. Linked clusters have no address that a selector could name."""
        own, proxy, pods = self.mesh.multicluster, self.mesh.proxy.ports, {"matchLabels": EXTENSION}
        if not own.network_policies:
            return {}
        inside = {
            "from": [{"namespaceSelector": {}}],
            "ports": tcp_ports(proxy.inbound, proxy.admin, proxy.control, CONTROLLER_ADMIN_PORT),
        }
        policies = {"allow-mesh": ingress_policy("linkerd-allow-mesh", self.namespace, pods, inside)}
        if own.gateway.enabled:
            gateway, outside = {"matchLabels": {"app": GATEWAY}}, {"ports": tcp_ports(proxy.inbound, proxy.admin)}
            policies["allow-gateway"] = ingress_policy("linkerd-allow-gateway", self.namespace, gateway, outside)
        denied = {} if own.create_namespace else pods
        return policies | {"default-deny": ingress_policy("linkerd-default-deny", self.namespace, denied)}

    def chart_images(self) -> list[ChartImage]:
        tag = self.mesh.version.tag
        return [linkerd_image("controller", tag, f"{at}.image") for at in ("controllerDefaults", "localServiceMirror")]

    def images(self) -> set[str]:
        values = self.release.values
        pause = [value_at(values, "gateway.pauseImage")] * self.mesh.multicluster.gateway.enabled
        job = [mirrored(_extension_init(self), self.mesh)] * values["createNamespaceMetadataJob"]
        return {*super().images(), *pause, *job}


def _extension_init(part: Part) -> str:
    image = linkerd_image("extension-init", part.mesh.version.extension_init_image, "")
    return f"{image.repository}:{image.tag}"
