"""Hand-written policies become rules with the same effect, or are left alone."""

import pytest
import yaml

from tests.lab.traffic import application
from tests.manifests import account, grant, path, policy, ref, route, server

APPS = [each for name in ("web", "api", "cart") for each in application(f"shop/{name}")]
SERVER, TO_SERVER = server("cart"), ref("Server", "cart-http")
OFFICE = policy("NetworkAuthentication", "office", {"networks": [{"cidr": "10.0.0.0/8", "except": ["10.128.0.0/9"]}]})
BY_OFFICE = ref("NetworkAuthentication", "office")
PROBE = [route("ready", "cart-http", path("/ready", method="GET")), grant("ready", ref("HTTPRoute", "ready"))]
ANYONE = {"networks": ["0.0.0.0/0", "::/0"]}


def client(**spec):
    return policy("ServerAuthorization", "old", {"server": {"name": "cart-http"}, "client": spec}, "v1beta1")


def identities(**spec):
    return [policy("MeshTLSAuthentication", "ids", spec), grant("g", TO_SERVER, ref("MeshTLSAuthentication", "ids"))]


CALLERS = {
    "nobody": ([], []),
    "a workload": ([grant("g", TO_SERVER, account("web"))], ["shop/web"]),
    "an account": ([grant("g", TO_SERVER, account("x"))], [{"serviceAccount": "shop/x"}]),
    "on the namespace": ([grant("g", {"kind": "Namespace", "name": "shop"}, account("web"))], ["shop/web"]),
    "no authentication": ([grant("g", TO_SERVER)], [ANYONE]),
    "networks": ([OFFICE, grant("g", TO_SERVER, BY_OFFICE)], [{"networks": ["10.0.0.0/9"]}]),
    "a namespace": (identities(identityRefs=[{"kind": "Namespace", "name": "edge"}]), ["edge/*"]),
    "any identity": (identities(identities=["*"]), [{"identity": "*"}]),
    "a ServerAuthorization for any address": (
        [client(meshTLS={"serviceAccounts": [{"name": "api"}]}, networks=[{"cidr": "0.0.0.0/0"}, {"cidr": "::/0"}])],
        ["shop/api"],
    ),
    "unauthenticated": (
        [client(unauthenticated=True, networks=[{"cidr": "192.0.2.1"}])],
        [{"networks": ["192.0.2.1/32"]}],
    ),
}


@pytest.mark.parametrize("case", CALLERS)
def test_each_kind_of_caller(project, case):
    objects, callers = CALLERS[case]
    assert project.discover(*APPS, SERVER, *objects)["cart"]["traits"] == {
        "allow": [{"ports": ["http"], "from": callers}]
    }
    assert "Delete nothing yet" in project.said and "kubectl" not in project.said


def test_a_server_authorization_stays_limited_to_the_cluster(project):
    old = client(meshTLS={"serviceAccounts": [{"name": "api"}]})
    assert project.discover(*APPS, SERVER, old, grant("g", TO_SERVER, account("web")))["cart"]["traits"]["allow"] == [
        {"ports": ["http"], "from": ["shop/web"]},
        {"ports": ["http"], "clusterOnly": True, "from": ["shop/api"]},
    ]


def test_a_rule_without_that_limit_is_no_takeover(project):
    cart = {"name": "cart", "namespace": "shop", "selector": {"app": "cart"}, "ports": [{"port": 8080}]}
    project.file.write_text(yaml.safe_dump([cart | {"traits": {"allow": [{"from": ["shop/*"]}]}}]))
    project.discover(
        *APPS, SERVER, client(meshTLS={"identities": ["*.shop.serviceaccount.identity.linkerd.cluster.local"]})
    )
    assert "would admit more callers" in project.said


def test_a_server_gives_its_protocol_and_default_to_every_workload_that_it_selects(project):
    found = project.discover(*APPS, server(None, 8080, "all", proxyProtocol="HTTP/1", accessPolicy="audit"))
    assert [each["ports"][0]["protocol"] for each in found.values()] == ["HTTP/1"] * 3
    assert all(each["traits"]["allow"] == [{"ports": ["http"], "audit": True, "from": []}] for each in found.values())


def test_routes_admit_no_more_than_they_did(project):
    routes = [
        route("read", "cart-http", path("/items.json", method="GET"), path("/items/", "PathPrefix", method="GET")),
        route("edit", "cart-http", path(r"/items/\d+/edit", "RegularExpression")),
        *(grant(name, ref("HTTPRoute", name), account(who)) for name, who in (("read", "web"), ("edit", "api"))),
    ]
    del routes[0]["spec"]["parentRefs"][0]["group"]
    cart = project.discover(*APPS, SERVER, *PROBE, *routes, grant("g", TO_SERVER, account("ops")))["cart"]
    assert cart["routes"] == {
        "edit": {"port": "http", "pathRegex": r"/items/\d+/edit"},
        "read": {"port": "http", "method": "GET", "pathRegex": r"/items\.json"},
        "read-2": {"port": "http", "method": "GET", "pathPrefix": "/items/"},
    }
    assert cart["traits"]["allow"] == [
        {"ports": ["http"], "from": []},
        {"routes": ["edit"], "from": [{"serviceAccount": "shop/ops"}, "shop/api"]},
        {"routes": ["read", "read-2"], "from": [{"serviceAccount": "shop/ops"}, "shop/web"]},
    ]


def test_a_grpc_route_and_a_route_for_everything_else(project):
    call = route("pay", "cart-http", {"method": {"service": "shop.Cart", "method": "Pay"}})
    calls = [
        each | {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "GRPCRoute"}
        for each in (call, route("all", "cart-http"))
    ]
    grants = [grant(name, ref("GRPCRoute", name), account(who)) for name, who in (("pay", "web"), ("all", "api"))]
    apps = [*application("shop/web"), *application("shop/api"), *application("shop/cart", ports={"a": 1, "http": 2})]
    cart = project.discover(*apps, server("cart", proxyProtocol="gRPC"), *calls, *grants)["cart"]
    assert cart["routes"] == {"pay": {"port": "http", "service": "shop.Cart", "method": "Pay"}}
    assert cart["traits"]["allow"] == [
        {"ports": ["http"], "from": ["shop/api"]},
        {"routes": ["pay"], "from": ["shop/web"]},
    ]


BARE_POD = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a"}]}}
LEFT_ALONE = {
    "an identity and an address": [SERVER, OFFICE, grant("g", TO_SERVER, account("web"), BY_OFFICE)],
    "was not found": [SERVER, grant("g", TO_SERVER, BY_OFFICE)],
    "`rate-limit`": [SERVER, policy("HTTPLocalRateLimitPolicy", "limit", {"targetRef": TO_SERVER})],
    "has filters": [SERVER, route("r", "cart-http", path("/a"), filters=[{"type": "RequestRedirect"}])],
    "no final `$`": [SERVER, route("r", "cart-http", path("/a|/a/b", "RegularExpression"))],
    "matches a query": [SERVER, route("r", "cart-http", path("/a", queryParams=[{"name": "a", "value": "b"}]))],
    "probeNetworks": [SERVER, OFFICE, PROBE[0], grant("ready", ref("HTTPRoute", "ready"), BY_OFFICE)],
    "would admit more callers to port": [server("cart", accessPolicy="audit"), *PROBE],
    "the older Server": [SERVER, server("cart", 8080, "second")],
    "needs the name": [server("cart", name="cart-8080")],
    "the proxy's own": [server(None, "linkerd-admin", "admin")],
    "selects no port": [server("cart", "grpc")],
    "cannot be declared": [
        server("cart", 8080),
        BARE_POD | {"metadata": {"name": "debug", "namespace": "shop", "labels": {"app": "cart"}}},
    ],
}


@pytest.mark.parametrize("reason", LEFT_ALONE)
def test_what_a_rule_cannot_say_is_left_alone(project, reason):
    found = project.discover(*APPS, *LEFT_ALONE[reason])
    assert not any(each.keys() & {"traits", "routes"} for each in found.values())
    assert "is left alone" in project.said and reason in project.said and "Delete nothing yet" not in project.said


def test_rules_that_differ_from_the_policies_are_no_takeover(project):
    cart = {"name": "cart", "namespace": "shop", "selector": {"app": "cart"}, "ports": [{"port": 8080}]}
    project.file.write_text(yaml.safe_dump([cart | {"traits": {"allow": [{"from": ["shop/*"]}]}}]))
    project.discover(*APPS, SERVER, grant("g", TO_SERVER, account("web")))
    assert "would admit more callers" in project.said and "Delete nothing yet" not in project.said
