"""Two lab clusters reach each other, and nothing else."""

import base64
import json

import pytest

from tests.lab.traffic import application


@pytest.fixture(scope="module")
def pair(module_lab):
    clusters = module_lab.cluster_pair(linkerd="proxies", cert_manager=False)
    for cluster in clusters:
        cluster.create_namespace("shop")
        cluster.apply(*application("shop/web", meshed=False))
    for cluster in clusters:
        cluster.wait_for_rollouts("shop")
    return clusters


@pytest.fixture(params=[1, -1], ids=["west to east", "east to west"])
def ends(request, pair):
    return pair[:: request.param]


def pod_address(cluster):
    return cluster.get("pods", namespace="shop")["items"][0]["status"]["podIP"]


def test_a_pod_reaches_a_pod_of_the_other_cluster(ends):
    near, far = ends
    assert pod_address(near) != pod_address(far)
    assert near.request("shop/web", f"http://{pod_address(far)}:8080/") == 200


def test_the_only_routes_lead_to_own_pods_and_to_the_other_cluster(ends):
    near, far = ends
    routes = json.loads(near.run("ip", "-json", "route").stdout)
    assert {route["dst"] for route in routes} == {pod_address(near), far.addresses.all}


def test_a_load_balancer_is_reached_from_the_other_cluster(ends):
    near, far = ends
    far.kubectl("expose", "deployment", "web", "--namespace=shop", "--name=front", "--type=LoadBalancer")
    balancer = far.wait_until(lambda: far.get("service", "front", namespace="shop")["status"]["loadBalancer"])
    near.wait_until(lambda: near.request("shop/web", f"http://{balancer['ingress'][0]['ip']}:8080/") == 200, timeout=30)


def test_the_token_in_a_secret_works_from_the_other_cluster(ends):
    near, far = ends
    metadata = {"name": "token", "namespace": "shop", "annotations": {"kubernetes.io/service-account.name": "web"}}
    far.apply(
        {"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token", "metadata": metadata}
    )
    data = far.wait_until(lambda: far.get("secret", "token", namespace="shop").get("data"), timeout=30)
    authority = near.dir / "far.crt"
    authority.write_bytes(base64.b64decode(data["ca.crt"]))
    token = base64.b64decode(data["token"]).decode()
    flags = [f"--server={far.server_for_pods}", f"--certificate-authority={authority}", f"--token={token}"]
    assert "system:serviceaccount:shop:web" in near.kubectl(*flags, "auth", "whoami").stdout


def test_plain_endpoints_serve_a_bare_name(ends):
    near, far = ends
    common = {"apiVersion": "v1", "metadata": {"name": "mirror", "namespace": "shop"}}
    ports = [{"port": 8080}]
    near.apply(
        common | {"kind": "Service", "spec": {"ports": ports}},
        common | {"kind": "Endpoints", "subsets": [{"addresses": [{"ip": pod_address(far)}], "ports": ports}]},
    )
    near.wait_until(lambda: near.request("shop/web", "http://mirror:8080/") == 200, timeout=30)


def test_linked_stacks_share_a_project_and_each_reaches_both_clusters(pair, module_lab):
    stacks = module_lab.linked_stacks(*pair)
    assert stacks[0].dir == stacks[1].dir
    for stack, own in zip(stacks, pair, strict=True):
        assert stack.pulumi("config", "get", "kubernetes:context").stdout.strip() == own.context
        for cluster in pair:
            pods = stack.run("kubectl", f"--context={cluster.context}", "get", "pods", "-n", "shop", "-o", "wide")
            assert pod_address(cluster) in pods.stdout
