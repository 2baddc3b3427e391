"""Reading and removing links on a real API server."""

import base64
import json

import pytest

from linkerd_stack.access.change import ExportChange
from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.live.link_use import LinkUse
from linkerd_stack.cluster.live.linked_callers import LinkedClusters
from linkerd_stack.cluster.live.links import live_link, reach
from linkerd_stack.cluster.live.offers import unreachable_address
from linkerd_stack.cluster.live.pods import MESHED
from linkerd_stack.cluster.writes.unlinking import remove_link
from linkerd_stack.render.links import (
    CLUSTER_LABEL,
    KNOWN_AS,
    LOCAL_MEMBER,
    MIRROR_LABEL,
    REMOTE_MEMBERS,
    SECRET_TYPE,
    LinkPlace,
)
from linkerd_stack.render.objects import kubernetes_object
from linkerd_stack.settings import MeshSettings


def snapshot(cluster):
    return reach(cluster.kubeconfig.read_text())


def settings(**more):
    return MeshSettings.model_validate({"multicluster": {"enabled": True, "links": [{"name": "east"}], **more}})


def test_unlinking_takes_only_that_clusters_services_and_members(api_cluster, namespace):
    services = {
        "web-east": ({CLUSTER_LABEL: "east"}, {}),
        "web-far-east": ({CLUSTER_LABEL: "far-east"}, {}),
        "alone-federated": ({}, {REMOTE_MEMBERS: "alone@east"}),
        "local-federated": ({}, {REMOTE_MEMBERS: "local@east", LOCAL_MEMBER: "local"}),
        "three-federated": ({}, {REMOTE_MEMBERS: "three@far-east,three@east,three@north"}),
    }
    spec = {"ports": [{"port": 80}]}
    api_cluster.apply(
        kubernetes_object("v1", "Service", "own-east", namespace, {CLUSTER_LABEL: "east"}, spec=spec),
        *(
            kubernetes_object("v1", "Service", name, namespace, {MIRROR_LABEL: "true", **labels}, notes, spec=spec)
            for name, (labels, notes) in services.items()
        ),
    )
    remove_link(snapshot(api_cluster), LinkPlace("east", namespace, namespace, True, False))
    left = (each["metadata"] for each in api_cluster.get("services", namespace=namespace)["items"])
    assert {each["name"]: each.get("annotations", {}).get(REMOTE_MEMBERS) for each in left} == {
        "own-east": None,
        "web-far-east": None,
        "local-federated": "",
        "three-federated": "three@far-east,three@north",
    }


@pytest.mark.parametrize(
    ("dropped", "leaves", "lost"),
    [({"east"}, False, set()), ({"east"}, True, {"local"}), ({"east", "north"}, False, {"remote"})],
)
def test_a_member_that_goes_in_the_same_update_serves_nobody(
    api_cluster, namespace, monkeypatch, dropped, leaves, lost
):
    members = {
        "local": {REMOTE_MEMBERS: "local@east", LOCAL_MEMBER: "local"},
        "remote": {REMOTE_MEMBERS: "remote@east,remote@north"},
    }
    spec, of_local = {"ports": [{"port": 80}]}, {"kubernetes.io/service-name": "local"}
    ready = {"addressType": "IPv4", "endpoints": [{"addresses": ["10.1.0.1"], "conditions": {"ready": True}}]}
    api_cluster.apply(
        kubernetes_object("discovery.k8s.io/v1", "EndpointSlice", "local", namespace, of_local, **ready),
        *(
            kubernetes_object("v1", "Service", f"{name}-federated", namespace, {MIRROR_LABEL: "true"}, notes, spec=spec)
            for name, notes in members.items()
        ),
    )
    monkeypatch.setattr(LinkUse, "mirrored", {"east", "north"})
    links = [{"name": name, "mirror": name not in dropped} for name in ("east", "north")]
    exports = [ExportChange(namespace, "local", {}, {"federated"}, set())] * leaves
    found = LinkUse(snapshot(api_cluster), settings(links=links), exports).lost_with("east")
    assert {each for each in found if each.startswith(f"{namespace}/")} == {
        f"{namespace}/{name}-federated" for name in lost
    }


def link_to_itself(cluster, namespace, known_as):
    data = {"kubeconfig": base64.b64encode(cluster.kubeconfig.read_bytes()).decode()}
    name, notes = "cluster-credentials-east", {KNOWN_AS: known_as}
    cluster.apply(kubernetes_object("v1", "Secret", name, namespace, {}, notes, type=SECRET_TYPE, data=data))


def test_a_cluster_that_mirrors_nothing_from_here_has_no_callers(api_cluster, namespace):
    def callers():
        linked = LinkedClusters(snapshot(api_cluster), DeclaredAccess(settings(name="lone", namespace=namespace)))
        identity = f"web.{namespace}.serviceaccount.identity.linkerd.cluster.local"
        return linked.may_call, [each.cluster for each in linked.callers(identity)]

    link_to_itself(api_cluster, namespace, "lone")
    pod = {"serviceAccountName": "web", "containers": [{"name": "web", "image": "web"}]}
    api_cluster.apply(kubernetes_object("v1", "ServiceAccount", "web", namespace))
    api_cluster.apply(kubernetes_object("v1", "Pod", "web", namespace, {MESHED: "linkerd"}, spec=pod))
    assert callers() == (False, [])
    labels = {MIRROR_LABEL: "true", CLUSTER_LABEL: "lone"}
    api_cluster.apply(
        kubernetes_object("v1", "Service", "till-lone", namespace, labels, spec={"ports": [{"port": 80}]})
    )
    assert callers() == (True, ["east"])


def test_an_export_is_looked_for_under_the_name_that_the_other_cluster_knows(api_cluster, namespace):
    link_to_itself(api_cluster, namespace, "old")
    api_cluster.apply(kubernetes_object("v1", "Service", "stock-old", namespace, spec={"ports": [{"port": 80}]}))
    linked = LinkedClusters(snapshot(api_cluster), DeclaredAccess(settings(name="new", namespace=namespace)))
    assert list(linked.dependents(namespace, "stock", "flat")) == ["east"]
    assert list(linked.dependents(namespace, "till", "flat")) == []


def test_a_kubeconfig_from_the_cluster_runs_no_program(api_cluster, namespace, tmp_path):
    config = json.loads(api_cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"exec": {"command": "touch", "args": [str(tmp_path / "ran")]}}
    data = {"kubeconfig": base64.b64encode(json.dumps(config).encode()).decode()}
    api_cluster.apply(
        kubernetes_object("v1", "Secret", "cluster-credentials-east", namespace, type=SECRET_TYPE, data=data)
    )
    with pytest.raises(ClusterError, match="holds no kubeconfig with a token"):
        live_link(snapshot(api_cluster), settings(namespace=namespace), "east").remote()
    assert not (tmp_path / "ran").exists()


def test_an_address_that_works_only_here_is_not_offered(api_cluster):
    (finding,) = unreachable_address(snapshot(api_cluster), settings())
    assert (finding.severity, finding.path) == ("error", "multicluster.apiServer")
    assert unreachable_address(snapshot(api_cluster), settings(apiServer="https://west.example")) == []
