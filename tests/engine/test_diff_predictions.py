"""What `diff` says restarts is exactly what gets another pod template from the real charts."""

import json
from functools import cache

import pytest

from linkerd_stack.diff.compare import settings_reasons
from linkerd_stack.render.values import merge_values, nested
from linkerd_stack.settings import MeshSettings
from tests.lab.helm import Helm
from tests.lab.programs import charts
from tests.support import deploy, root


def authority(*names, signer="a"):
    roots = [{"name": name, "certificate": PEMS[name], "secretName": name} for name in names]
    return {"roots": roots, "signer": signer}


PEMS = {name: root(name).certificate_pem for name in "ab"}
BASE = {"trust": authority("a"), "webhookTrust": authority("a"), "viz": {"trust": authority("a")}}
NO_CNI, VIZ, MANAGER = {"cni.enabled": False}, {"viz.enabled": True}, {"certManager.install": True}
TWO_ROOTS = {"trust": authority("a", "b")}
CP, MC = "controlPlane.values.", "multicluster.values."
LINKED = {"multicluster": {"enabled": True, "name": "a", "gateway": {"enabled": True}, "links": [{"name": "b"}]}}

CHANGES = [
    ({}, {"ha": False}),
    ({}, {"protect": False}),
    ({"version": "2.19"}, {"version": "2.20"}),
    ({"version": "2.18", **VIZ}, {"version": "2.19"}),
    ({}, TWO_ROOTS),
    (TWO_ROOTS, {"trust.signer": "b"}),
    (TWO_ROOTS | {"trust.signer": "b"}, {"trust": authority("b", signer="b")}),
    ({}, {"webhookTrust": authority("a", "b")}),
    (VIZ, {"viz.trust": authority("a", "b")}),
    (VIZ, TWO_ROOTS),
    ({}, {"trust.duration": "72h"}),
    ({}, {"clusterNetworks": ["10.0.0.0/8"]}),
    ({"clusterNetworks": ["10.0.0.0/8", "fd00::/8"]}, {"clusterNetworks": ["fd00::/8", "10.0.0.0/8"]}),
    (VIZ, {"trustDomain": "corp.example"}),
    ({"trustDomain": "cluster.local", **VIZ}, {"clusterDomain": "corp.example"}),
    ({}, {"defaultInboundPolicy": "deny"}),
    ({}, {"ipv6": True}),
    ({}, {"proxy.uid": 3000}),
    ({}, {"proxy.iptablesMode": "legacy"}),
    (NO_CNI, {"proxy.iptablesMode": "legacy"}),
    ({}, {"proxy.skipInboundPorts": [25]}),
    (NO_CNI, {"proxy.skipInboundPorts": [25]}),
    (NO_CNI, {"proxy.skipOutboundPorts": [25]}),
    ({}, NO_CNI),
    (VIZ | MANAGER, {"imageRegistry": "mirror.example"}),
    (VIZ | MANAGER, {"imagePullSecrets": ["mirror"]}),
    ({}, {"cni.platform": "gke"}),
    ({}, {"cni.platform": "eks"}),
    ({}, {"cni.wait.timeout": "5m"}),
    ({}, {"cni.values.logLevel": "debug"}),
    ({}, {"cni.values.updateStrategy.rollingUpdate.maxUnavailable": 3}),
    ({}, {"certManager.namespace": "pki"}),
    ({}, {"controlPlane.exemptNamespaces": ["storage"]}),
    ({}, {"cni.wait.image": "busybox:1.37.0"}),
    ({}, {"controlPlane.networkPolicies": True, "helm.timeout": "5m", "crds.gatewayAPI": True}),
    ({}, {CP + "controllerReplicas": 5}),
    ({}, {CP + "controllerLogLevel": "debug"}),
    ({}, {CP + "controllerLogLevel": "info"}),
    ({}, {CP + "proxy.resources.cpu.request": "200m"}),
    ({}, {CP + "proxy.nativeSidecar": False}),
    ({}, {CP + "proxy.waitBeforeExitSeconds": 5}),
    ({}, {CP + "proxy.tracing.traceServiceName": "mesh"}),
    ({}, {CP + "identity.issuer.issuanceLifetime": "12h"}),
    ({}, {CP + "identity.podAnnotations.a": "b"}),
    ({}, {CP + "proxyInjector.podAnnotations.a": "b"}),
    ({}, {CP + "proxyInjector.timeoutSeconds": 5}),
    ({}, {CP + "policyController.logLevel": "debug"}),
    ({}, {CP + "destinationResources.memory.limit": "1Gi"}),
    ({}, {CP + "heartbeatResources.memory.limit": "1Gi"}),
    ({}, {CP + "webhookFailurePolicy": "Ignore"}),
    ({}, {CP + "networkValidator.timeout": "20s"}),
    (NO_CNI, {CP + "networkValidator.timeout": "20s"}),
    ({"version": "2.18"}, {CP + "tolerations": [{"operator": "Exists"}]}),
    (VIZ, {"ha": False}),
    (VIZ, {"viz.prometheusUrl": "http://prometheus.monitoring:9090"}),
    (VIZ, {"viz.values.dashboard.logLevel": "debug", "viz.values.tap.replicas": 2}),
    (LINKED, {"ha": False}),
    (LINKED, {"multicluster.links": [{"name": "b", "tokens": ["next"]}, {"name": "c"}]}),
    (LINKED, {"multicluster.gateway.sourceRanges": ["203.0.113.0/24"], "multicluster.gateway.nodePort": 30143}),
    (LINKED, {"imageRegistry": "mirror.example", "imagePullSecrets": ["mirror"]}),
    (LINKED, {"multicluster.gateway.enabled": False}),
    (LINKED, {MC + "controllerDefaults.logLevel": "debug"}),
    (LINKED, {MC + "podAnnotations.a": "b", MC + "gateway.replicas": 5}),
    (LINKED, {MC + "podLabels.a": "b"}),
    (LINKED, {MC + "tolerations": [{"operator": "Exists"}]}),
    (MANAGER, {"certManager.values.webhook.resources.requests.cpu": "50m", "certManager.values.replicaCount": 2}),
]


@cache
def rendered(folder, namespace, values):
    objects = Helm().template(folder, json.loads(values), namespace=namespace)
    workloads = [each for each in objects if each["kind"] in ("Deployment", "DaemonSet", "StatefulSet")]
    return {f"{namespace}/{each['metadata']['name']}": each["spec"]["template"] for each in workloads}


def pod_templates(settings):
    templates = {}
    for name, release in deploy(settings).releases.items():
        folder = charts("cert-manager" if name == "cert-manager" else settings.get("version", "2.20")) / name
        templates |= rendered(folder, release.inputs["namespace"], json.dumps(release.inputs["values"]))
    return templates


@pytest.mark.parametrize(("start", "change"), CHANGES, ids=lambda keys: "+".join(keys) or "default")
def test_restarts(start, change):
    before = merge_values(BASE, nested(start))
    after = merge_values(before, nested(change))
    old, new = pod_templates(before), pod_templates(after)
    reasons = list(settings_reasons(MeshSettings.model_validate(before), MeshSettings.model_validate(after)))
    assert {reason.subject for reason in reasons if reason.topic == "restarts now"} == {
        name for name in old.keys() & new.keys() if old[name] != new[name]
    }
    assert [reason for reason in reasons if reason.topic == "not classified"] == []
