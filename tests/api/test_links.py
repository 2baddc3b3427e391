"""Reading and removing links on a real API server."""

import base64
import json

import pytest

from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.live.links import live_link, reach
from linkerd_stack.cluster.live.offers import unreachable_address
from linkerd_stack.cluster.writes.unlinking import remove_link
from linkerd_stack.render.links import CLUSTER_LABEL, LOCAL_MEMBER, MIRROR_LABEL, REMOTE_MEMBERS, SECRET_TYPE, LinkPlace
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
