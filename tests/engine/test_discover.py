"""`discover` with real proxies under load: from traffic to least privilege, and taking over hand-written policies."""

import json
import re
import shlex
import time

import yaml

from linkerd_stack.access.addresses import Addresses
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.client.kubeconfig import ClusterConfig
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.survey import DeclaredWorkloads, owner_of
from linkerd_stack.cluster.preflight.mesh import preflight
from linkerd_stack.cluster.writes.workloads import reconcile
from tests.lab.traffic import application
from tests.manifests import account, grant, path, policy, ref, route, server
from tests.workloads import checked

CART, ORDERS, STOCK = "http://cart.shop:8080/", "http://orders.shop:8080", "http://stock.shop:8080/"
FROM_WEB = {"meshTLS": {"serviceAccounts": [{"name": "web"}]}}
MESH = {"ha": False, "protect": False, "cni": {"enabled": False}}
ABOUT_ACCESS = ("caller-", "rule-", "traffic-", "protocol-", "probe-", "object-")
HAND_WRITTEN = [
    server("orders"),
    route("list", "orders-http", path("/orders", method="GET")),
    route("ready", "orders-http", path("/ready", method="GET")),
    grant("list", ref("HTTPRoute", "list"), account("web")),
    grant("ready", ref("HTTPRoute", "ready")),
    server("stock"),
    policy("ServerAuthorization", "stock", {"server": {"name": "stock-http"}, "client": FROM_WEB}, "v1beta1"),
]


def test_no_request_fails_and_nobody_else_gets_in(lab):
    cluster = lab.cluster(linkerd="proxies")
    # The first pod after the control plane's three. It has web's identity, and an address outside clusterNetworks.
    networks = list((Addresses.of(["10.0.0.0/8"]) - Addresses.of([cluster.addresses.pod(4)])).networks())
    mesh = MESH | {"clusterNetworks": networks}
    cluster.install_mesh({"clusterNetworks": ",".join(networks)})
    cluster.create_namespace("shop")
    cluster.apply(*application("shop/far", service_account="web"))
    cluster.wait_for_rollouts("shop")
    names = ("web", "api", "cart", "orders", "stock")
    cluster.apply(*(each for name in names for each in application(f"shop/{name}")))
    cluster.wait_for_rollouts("shop")
    cluster.apply(*HAND_WRITTEN)
    cluster.wait_until(lambda: [cluster.request(f"shop/{n}", f"{ORDERS}/orders") for n in ("web", "api")] == [200, 403])
    cluster.wait_until(lambda: [cluster.request(f"shop/{name}", STOCK) for name in ("web", "far")] == [200, 403])
    assert cluster.request("shop/web", CART) == 200
    stack = lab.stack(cluster, mesh | {"workloadsFile": "workloads.yaml"})
    file = stack.dir / "workloads.yaml"

    def discover():
        return json.loads(stack.cli("discover", "--write=workloads.yaml", "--json").stdout)

    def up():
        settings = checked(mesh | {"workloads": yaml.safe_load(file.read_text())})
        declared = DeclaredWorkloads.of(owner_of("linkerd-workloads"), settings)
        with Client(ClusterConfig(str(cluster.kubeconfig), cluster.context)) as client:
            found = preflight(ClusterSnapshot(client), settings, {}, declared)
            assert [
                str(each) for each in found if each.severity == "error" and each.code.startswith(ABOUT_ACCESS)
            ] == []
            reconcile(ClusterSnapshot(client), declared.owner, declared.desired, [])

    with (
        cluster.load("shop/web", CART, 0.2) as to_cart,
        cluster.load("shop/web", f"{ORDERS}/orders") as admitted,
        cluster.load("shop/api", f"{ORDERS}/orders") as stranger,
        cluster.load("shop/web", STOCK) as to_stock,
        cluster.load("shop/far", STOCK) as from_afar,
    ):
        discover()
        assert re.search(r"- \{serviceAccount: shop/web\}  # \d+ requests? in \d+ \w+\n", file.read_text())
        up()
        again = discover()
        assert not again["changed"]
        commands = re.findall(r"^  kubectl (.*)", "\n".join(again["steps"]), re.MULTILINE)
        for command in commands:
            cluster.kubectl(*shlex.split(command))
            time.sleep(2)
        file.write_text(re.sub(r" *audit: true\n", "", file.read_text()))
        up()
        cluster.wait_until(lambda: cluster.request("shop/api", CART) == 403)
    assert len(commands) == 2
    for load in (to_cart, admitted, to_stock):
        assert load.sent and load.failures == []
    for load in (stranger, from_afar):
        assert len(load.failures) == load.sent and {each.status for each in load.failures} == {403}
    assert [cluster.request("shop/web", url) for url in (f"{ORDERS}/orders/", "http://api.shop:8080/")] == [403, 403]
    left = cluster.get("servers,saz,authorizationpolicies,httproutes.policy.linkerd.io", namespace="shop")["items"]
    assert all("linkerd-stack/workloads" in each["metadata"].get("labels", {}) for each in left)
    assert discover() == {"findings": [], "workloads": yaml.safe_load(file.read_text()), "steps": [], "changed": False}
