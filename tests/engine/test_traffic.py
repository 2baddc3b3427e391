"""Callers and protocols, read from real proxies and from a real Prometheus."""

import json
import sys
from contextlib import contextmanager
from datetime import timedelta

import pytest

from linkerd_stack.access.traffic import Flow, PodTraffic, Unreadable
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.client.kubeconfig import ClusterConfig
from linkerd_stack.cluster.client.port_forward import request_in_pod
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.traffic import prometheus, traffic_of
from linkerd_stack.cluster.live.traffic.proxied_pod import place_of
from linkerd_stack.render.objects import kubernetes_object
from linkerd_stack.settings import MeshSettings
from tests.lab.commands import kill
from tests.lab.programs import program
from tests.lab.traffic import application

CART = "cart.shop.serviceaccount.identity.linkerd.cluster.local"
GRPC_SERVER = """
import grpc, concurrent.futures
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
server.add_insecure_port("0.0.0.0:9000"), server.add_insecure_port("0.0.0.0:9001")
server.start(), print("ready", flush=True), server.wait_for_termination(120)
"""
GRPC_CALL = """
import grpc, sys
try:
    grpc.insecure_channel(sys.argv[1]).unary_unary("/shop.Web/Get")(b"", timeout=30)
except grpc.RpcError as error:
    print(error.code().name)
"""
CONNECT = """
import socket, sys, time
connection = socket.create_connection((sys.argv[1], sys.argv[2]))
connection.sendall(sys.argv[3].encode()), time.sleep(0.5)
"""


@pytest.fixture(scope="module")
def shop(module_lab):
    cluster = module_lab.cluster(cert_manager=False, linkerd="proxies")
    cluster.install_mesh()
    cluster.create_namespace("shop")
    locked = {"config.linkerd.io/default-inbound-policy": "deny", "config.linkerd.io/admin-port": "4195"}
    store = application(
        "shop/store",
        ports={"http": 8080, "probed": 7000, "used": 7001},
        annotations={"config.linkerd.io/opaque-ports": "7000,7001"},
    )
    store[1]["spec"]["template"]["spec"]["containers"][0] |= {
        "livenessProbe": {"tcpSocket": {"port": "probed"}},
        "startupProbe": {"tcpSocket": {"port": 7001}},
    }
    cluster.apply(
        *application("shop/web", ports={"http": 8080, "inner": 8081}),
        *application("shop/cart"),
        *application("shop/old", meshed=False),
        *application("shop/vault", annotations=locked),
        *store,
    )
    cluster.wait_for_rollouts("shop")
    for caller, port in [("cart", 8080), ("cart", 8080), ("cart", 8081), ("old", 8080)]:
        assert cluster.request(f"shop/{caller}", f"http://{address(cluster, 'web')}:{port}/") == 200
    return cluster


def pod(cluster, name):
    return cluster.get("pods", f"--selector=app={name}", namespace="shop")["items"][0]


def address(cluster, name):
    return pod(cluster, name)["status"]["podIP"]


def inside(cluster, name):
    """The start of a command that runs in a pod's network."""
    route = json.loads(cluster.run("ip", "-json", "route", "get", address(cluster, name)).stdout)
    return "nsenter", f"--net=/run/netns/{route[0]['dev']}"


def read(cluster, *pods, kubeconfig=None, **prometheus):
    settings = MeshSettings.model_validate({"metrics": {"prometheus": prometheus or None}})
    pods = [pod(cluster, each) if isinstance(each, str) else each for each in pods]
    with Client(ClusterConfig(kubeconfig or str(cluster.kubeconfig))) as client:
        found = traffic_of(ClusterSnapshot(client), settings, pods)
    answers = [found[f"shop/{each['metadata']['name']}"] for each in pods]
    return answers if len(pods) > 1 else answers[0]


WEB_FLOWS = (Flow(8080, None, 1), Flow(8080, CART, 2), Flow(8081, CART, 1))


def test_callers_are_counted_by_identity_and_port_without_probes(shop):
    web, cart = read(shop, "web", "cart")
    assert web.flows == WEB_FLOWS and [each.by_default for each in web.flows] == [1, 2, 1]
    assert timedelta() < web.window < timedelta(minutes=10)
    assert cart.flows == ()


def test_a_proxy_that_denies_everyone_is_read_at_its_own_admin_port(shop):
    assert shop.request("shop/cart", f"http://{address(shop, 'vault')}:4195/metrics") == 403
    assert shop.request("shop/cart", f"http://{address(shop, 'vault')}:8080/") == 403
    assert read(shop, "vault").flows == ()


def test_the_version_of_http_shows_only_for_callers_with_no_proxy(shop):
    web = read(shop, "web")
    assert web.protocols == {(8080, "HTTP"), (8080, "HTTP/1"), (8081, "HTTP")}
    assert web.clashes(8081, "gRPC") and web.clashes(8080, "HTTP/2")
    assert not web.clashes(8081, "HTTP/2") and not web.clashes(8080, "HTTP/1")


@pytest.mark.parametrize("protocol", ["gRPC", "HTTP/2", "HTTP/1"])
def test_a_protocol_that_clashes_breaks_a_caller_and_no_other_does(shop, protocol):
    name = protocol.lower().replace("/", "")
    objects = application(f"shop/{name}", ports={"probed": 8000, "meshed": 8080, "plain": 8081})
    shop.apply(*objects)
    shop.wait_for_rollouts("shop")
    host, callers = address(shop, name), {8080: "shop/cart", 8081: "shop/old"}

    def statuses():
        return {port: shop.request(caller, f"http://{host}:{port}/") for port, caller in callers.items()}

    assert statuses() == {8080: 200, 8081: 200}
    seen = read(shop, name)
    for port in callers:
        spec = {"podSelector": {"matchLabels": {"app": name}}, "port": port, "accessPolicy": "audit"}
        server = "policy.linkerd.io/v1beta3", "Server", f"{name}-{port}", "shop"
        shop.apply(kubernetes_object(*server, spec=spec | {"proxyProtocol": protocol}))

    def has_both_servers():
        statuses()
        with Client(ClusterConfig(str(shop.kubeconfig))) as client:
            metrics = request_in_pod(client, place_of(pod(shop, name)), 4191, "/metrics", seconds=30)[1].decode()
        return all(f'srv_name="{name}-{port}"' in metrics for port in callers)

    shop.wait_until(has_both_servers, "the Servers", 30)
    broken = {port for port, status in statuses().items() if status != 200}
    assert broken == {port for port in callers if seen.clashes(port, protocol)}
    shop.kubectl("delete", "deployment", name, "--namespace=shop")


def test_grpc_and_tcp_are_told_apart_and_tcp_probes_are_left_out(shop):
    store = address(shop, "store")
    with shop.start(*inside(shop, "store"), sys.executable, "-c", GRPC_SERVER) as server:
        server.stdout.readline()
        for caller, port in [("cart", 9000), ("old", 9001)]:
            call = shop.run(*inside(shop, caller), sys.executable, "-c", GRPC_CALL, f"{store}:{port}")
            assert call.stdout.strip() == "UNIMPLEMENTED"
        kill(server)
    for caller, port, data in [("old", 7000, ""), ("cart", 7000, "hello\n"), ("old", 7001, "hello\n")]:
        shop.run(*inside(shop, caller), sys.executable, "-c", CONNECT, store, port, data)

    found = read(shop, "store")
    assert found.flows == (Flow(7000, CART, 0, 1), Flow(7001, None, 0, 1), Flow(9000, CART, 1), Flow(9001, None, 1))
    assert found.protocols == {
        *[(7000, "opaque"), (7001, "opaque"), (8080, "HTTP/1")],
        *[(9000, "gRPC"), (9001, "gRPC"), (9001, "HTTP/2")],
    }


def test_a_proxy_is_read_once_for_a_snapshot(shop):
    with Client(ClusterConfig(str(shop.kubeconfig))) as client:
        snapshot, pods = ClusterSnapshot(client), [pod(shop, "cart")]
        first = traffic_of(snapshot, MeshSettings(), pods)
        assert shop.request("shop/old", f"http://{address(shop, 'cart')}:8080/") == 200
        assert traffic_of(snapshot, MeshSettings(), pods) == first
        assert [each.flows for each in traffic_of(ClusterSnapshot(client), MeshSettings(), pods).values()] == [
            (Flow(8080, None, 1),)
        ]


def test_a_pod_that_has_gone_or_has_not_started_has_no_flows(shop):
    gone, waiting = pod(shop, "web"), pod(shop, "cart") | {"status": {"phase": "Pending"}}
    gone["metadata"]["name"] = "web-gone"
    assert read(shop, gone, waiting) == [PodTraffic((), timedelta())] * 2


def test_one_pod_that_cannot_be_read_leaves_the_others_readable(shop):
    idle = {
        "metadata": {"name": "idle", "labels": {"app": "idle"}, "annotations": {"linkerd.io/inject": "enabled"}},
        "spec": {"containers": [{"name": "app", "image": "does-not-run"}]},
    }
    shop.api.call("POST", "/api/v1/namespaces/shop/pods", idle)
    shop.wait_until(lambda: pod(shop, "idle")["status"]["phase"] == "Running")
    unreadable, web = read(shop, "idle", "web")
    assert "pods/idle/portforward" in unreadable.why
    assert web.flows == WEB_FLOWS


def test_a_missing_permission_is_named_and_is_all_that_is_missing(shop):
    def grant(name, verbs, resource):
        shop.kubectl("create", "role", name, "--namespace=shop", f"--verb={verbs}", f"--resource={resource}")
        shop.kubectl("create", "rolebinding", name, "--namespace=shop", f"--role={name}", "--serviceaccount=shop:old")

    token = shop.kubectl("create", "token", "old", "--namespace=shop").stdout.strip()
    kubeconfig = shop.kubeconfig.read_text().replace(shop.token, token)
    missing = Unreadable("the permission to `get` and `create` pods/portforward in shop is missing")
    assert read(shop, "web", kubeconfig=kubeconfig) == missing
    grant("forward", "get,create", "pods/portforward")
    shop.wait_until(lambda: isinstance(read(shop, "web", kubeconfig=kubeconfig), PodTraffic), "the permission")


def scrape_web(cluster):
    """Debian's Prometheus cannot discover pods."""
    labels = {"namespace": "shop", "pod": pod(cluster, "web")["metadata"]["name"]}
    targets = [{"targets": [f"{address(cluster, 'web')}:4191"], "labels": labels}]
    (cluster.dir / "targets.json").write_text(json.dumps(targets))


@contextmanager
def running_prometheus(cluster):
    """In the network of the pod `old`, behind the Service `prometheus`. It scrapes `web` twice, and nothing else."""
    scrape_web(cluster)
    discovery = {"files": [str(cluster.dir / "targets.json")], "refresh_interval": "1s"}
    jobs = [{"job_name": job, "file_sd_configs": [discovery]} for job in "ab"]
    config = cluster.dir / "prometheus.json"
    config.write_text(json.dumps({"global": {"scrape_interval": "2s"}, "scrape_configs": jobs}))
    service = {"selector": {"app": "old"}, "ports": [{"port": 80, "targetPort": 9090}]}
    cluster.api.call("POST", "/api/v1/namespaces/shop/services", {"metadata": {"name": "prometheus"}, "spec": service})
    flags = f"--config.file={config}", f"--storage.tsdb.path={cluster.dir}/series", "--log.level=error"
    with cluster.start(*inside(cluster, "old"), program("prometheus"), *flags) as process:
        try:
            yield {"service": "shop/prometheus", "port": 80}
        finally:
            kill(process)


def test_prometheus_has_the_callers_of_earlier_pods_and_a_pod_that_it_lacks_is_unreadable(
    shop, module_lab, monkeypatch
):
    monkeypatch.setattr(prometheus, "_FIRST_SCRAPE", timedelta())

    def flows():
        return getattr(read(shop, "web", **source), "flows", None)

    with running_prometheus(shop) as source:
        shop.wait_until(lambda: flows() == WEB_FLOWS, "a scrape", 60)
        assert read(shop, "web", **source).protocols == read(shop, "web").protocols
        assert "Prometheus has no recent" in read(shop, "cart", **source).why
        assert "has no port 9090, only 80" in read(shop, "web", service="shop/prometheus").why

        shop.kubectl("rollout", "restart", "deployment/web", "--namespace=shop")
        shop.wait_for_rollouts("shop")
        scrape_web(shop)
        assert shop.request("shop/cart", f"http://{address(shop, 'web')}:8081/") == 200
        direct = read(shop, "web")
        assert direct.flows == (Flow(8081, CART, 1),)
        shop.wait_until(lambda: flows() == (*WEB_FLOWS[:2], Flow(8081, CART, 2)), "a scrape of the new pod", 60)
        assert read(shop, "web", **source).window > direct.window + timedelta(seconds=5)

        settings = {"ha": False, "metrics": {"prometheus": source}}
        found = json.loads(module_lab.stack(shop, settings).cli("discover", "--namespace=shop", "--json").stdout)
    rules = {each["name"]: each.get("traits", {}).get("allow") for each in found["workloads"]}
    # Only the pod that has gone was called on `http`.
    assert rules["web"] == [{"ports": [port], "audit": True, "from": ["shop/cart"]} for port in ("http", "inner")]
