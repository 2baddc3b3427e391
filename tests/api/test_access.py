"""The guards and `status` on access, with real pods and policies in an API server. The proxies' counts are given.

tests/engine/test_access.py takes the same path with real proxies.
"""

import time
from datetime import timedelta

import pytest
import yaml

from linkerd_stack.access.traffic import Flow, PodTraffic, Unreadable
from linkerd_stack.access.usage import port_usage
from linkerd_stack.checks.guards import access, rules
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.client.kubeconfig import ClusterConfig
from linkerd_stack.cluster.live import traffic
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.survey import DeclaredWorkloads, owner_of
from linkerd_stack.cluster.preflight.mesh import preflight
from linkerd_stack.cluster.writes import workloads as writes
from linkerd_stack.operations.access import Enforcement
from linkerd_stack.render.parts.control_plane import ControlPlanePart
from linkerd_stack.render.traits.desired import Desired
from tests.lab.traffic import application
from tests.workloads import allow, checked, group, workload

INJECT, POLICY = "linkerd.io/inject", "config.linkerd.io/default-inbound-policy"
DENY = {"defaultInboundPolicy": "deny"}
CODES = (*access.GUARD.codes, *rules.GUARD.codes)


class Site:
    """A namespace with a control plane's configuration of its own. Tests write `shop` for its name."""

    def __init__(self, cluster, client):
        self.cluster, self.client = cluster, client
        self.name, self.home = cluster.create_namespace(), cluster.create_namespace()
        self.owner, self.patched, self.seen, self.read = owner_of(self.name), [], {}, []
        self.create("v1", "ServiceAccount", "default")
        self.up(self.settings())

    def create(self, api_version, kind, name, **fields):
        manifest = {
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"name": name, "namespace": self.name},
        } | fields
        self.client.request("POST", ClusterSnapshot(self.client).collection(api_version, kind, self.name), manifest)

    def run(self, name, *, proxy=True, annotations=None, account=None, service_port=8080, pod=True, **spec):
        """A Deployment, its Service and one pod, as the injector would have left it."""
        _, deployment, service = application(f"{self.name}/{name}", meshed=None, service_account=account)
        template = deployment["spec"]["template"]
        template["spec"] |= spec
        template["metadata"] |= {"annotations": annotations or {}}
        service["spec"]["ports"] = [{"port": service_port, "targetPort": 8080}]
        if account != "default":
            self.create("v1", "ServiceAccount", account or name)
        self.create("apps/v1", "Deployment", name, spec=deployment["spec"])
        self.create("v1", "Service", name, spec=service["spec"])
        if pod:
            self.restart(name, proxy=proxy)

    def restart(self, name, *, proxy=True):
        pods = f"/api/v1/namespaces/{self.name}/pods"
        self.client.delete(f"{pods}/{name}-1")
        template = self.client.get(f"/apis/apps/v1/namespaces/{self.name}/deployments/{name}")["spec"]["template"]
        inherited = self.client.metadata(f"/api/v1/namespaces/{self.name}").get("annotations", {}) if proxy else {}
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-1", "uid": "1", "controller": True}
        metadata = {
            "name": f"{name}-1",
            "labels": {"app": name, "pod-template-hash": "1"}
            | ({"linkerd.io/control-plane-ns": self.home} if proxy else {}),
            "annotations": inherited | template["metadata"].get("annotations", {}),
            "ownerReferences": [owner],
        }
        template["spec"]["containers"] += [{"name": "linkerd-proxy", "image": "none"}] if proxy else []
        self.client.request("POST", pods, {"metadata": metadata, "spec": template["spec"]})

    def calls(self, account, target, protocol="HTTP/1"):
        identity = account and f"{account}.{self.name}.serviceaccount.identity.{self.home}.cluster.local"
        flows = self.seen[target].flows if target in self.seen else ()
        protocols = frozenset([(8080, protocol)])
        self.seen[target] = PodTraffic((*flows, Flow(8080, identity, 47)), timedelta(minutes=12), protocols)

    def traffic_of(self, cluster, settings, pods, outbound):
        own = [pod["metadata"] for pod in pods if pod["metadata"]["namespace"] == self.name]
        self.read += [each["labels"]["app"] for each in own]
        nothing = PodTraffic((), timedelta())
        return {f"{self.name}/{each['name']}": self.seen.get(each["labels"]["app"], nothing) for each in own}

    def settings(self, *workloads, namespace=None, **more):
        given = {"namespaces": {"shop": {"inject": True} | (namespace or {})}, "workloads": list(workloads)} | more
        named = yaml.safe_load(yaml.safe_dump(given).replace("shop", self.name))
        return checked(named | {"ha": False, "controlPlane": {"namespace": self.home}})

    def up(self, settings):
        values = yaml.safe_dump(ControlPlanePart(settings).release.values)
        config = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "linkerd-config"},
            "data": {"values": values},
        }
        self.client.apply(f"/api/v1/namespaces/{self.home}/configmaps/linkerd-config", config, "helm")
        desired = Desired.of(settings)
        writes.reconcile(ClusterSnapshot(self.client), self.owner, desired, self.patched)
        self.patched = list(desired.patches)

    def preview(self, *workloads, **more):
        settings, self.read = self.settings(*workloads, **more), []
        found = preflight(ClusterSnapshot(self.client), settings, {}, DeclaredWorkloads.of(self.owner, settings))
        return self._errors(each for each in found if each.code in CODES)

    def apply(self, *workloads, **more):
        self.applied = self.settings(*workloads, **more)
        self.up(self.applied)

    def enforcement(self):
        return Enforcement(LiveMesh.find(ClusterSnapshot(self.client), self.applied))

    def status(self):
        return self._errors(self.enforcement().findings())

    def _errors(self, findings):
        errors = {}
        for each in (each for each in findings if each.severity == "error"):
            errors[each.code] = errors.get(each.code, "") + each.message.replace(self.name, "shop")
        return errors

    def policy(self, kind, name, version="v1alpha1", **spec):
        self.create(f"policy.linkerd.io/{version}", kind, name, spec=spec)


@pytest.fixture
def site(api_cluster, monkeypatch):
    monkeypatch.setattr(writes, "_SETTLE_SECONDS", 0)
    with Client(ClusterConfig(str(api_cluster.kubeconfig))) as client:
        site = Site(api_cluster, client)
        monkeypatch.setattr(traffic, "traffic_of", site.traffic_of)
        yield site
        site.up(site.settings(namespace={"inject": None}))


@pytest.fixture
def shop(site):
    """Three meshed workloads, of which `web` calls `cart`."""
    for name in ("web", "api", "cart"):
        site.run(name)
    site.calls("web", "cart")
    return site


WEB, API = workload("web"), workload("api")


def cart(*callers, audit=False, **more):
    return workload("cart", allow(*callers, audit=audit), **more)


def entry(code, message):
    return [{"code": code, "change": message.rpartition('change: "')[2].removesuffix('"}')}]


def test_a_seen_caller_is_not_cut_off_without_one_entry(shop):
    shop.calls(None, "cart")
    ((code, message),) = shop.preview(WEB, API, cart("shop/api")).items()
    assert code == "caller-denied"
    assert (
        "shop/web -> shop/cart port 8080 (47 requests in 12 minutes): Server shop/cart-8080 does not admit" in message
    )
    assert "unmeshed -> shop/cart port 8080" in message
    assert shop.read == ["cart"]
    acknowledged = entry(code, message)
    assert shop.preview(WEB, API, cart("shop/api"), acknowledge=acknowledged) == {}
    assert shop.preview(WEB, API, cart("shop/api", "shop/web"), acknowledge=acknowledged) == {}
    shop.calls("api", "cart")
    assert list(shop.preview(WEB, API, cart(), acknowledge=acknowledged)) == ["caller-denied"]


def test_harmless_changes_pass_and_only_narrowing_reads_a_proxy(shop):
    shop.apply(WEB, API, cart("shop/web", "shop/api"))
    assert (shop.preview(WEB, API, cart("shop/web", "shop/api")), shop.read) == ({}, [])
    assert (shop.preview(WEB, API, cart("shop/*")), shop.read) == ({}, [])
    assert (shop.preview(WEB, API, workload("cart")), shop.read) == ({}, [])
    assert (shop.preview(WEB, API, cart("shop/web")), shop.read) == ({}, ["cart"])


def test_a_caller_that_is_gone_does_not_count_but_one_between_runs_does(shop):
    shop.calls("report", "cart")
    assert shop.preview(WEB, cart("shop/web")) == {}
    shop.run("report", pod=False)
    assert "shop/report -> shop/cart" in shop.preview(WEB, cart("shop/web"))["caller-denied"]


@pytest.mark.parametrize("where", [DENY, {"namespace": DENY}, {"defaultInboundPolicy": "cluster-authenticated"}])
def test_a_stricter_default_needs_rules_for_its_callers(shop, where):
    shop.calls(None, "cart")
    assert "unmeshed -> shop/cart port 8080" in shop.preview(**where)["caller-denied"]
    del shop.seen["cart"]
    assert shop.preview(**where) == {}


def test_rules_that_go_missing_under_deny_are_refused(shop):
    shop.apply(WEB, cart("shop/web"), namespace=DENY)
    shop.restart("cart")
    assert "the default policy `deny`" in shop.preview(WEB, namespace=DENY)["caller-denied"]


def test_pods_that_have_yet_to_take_up_deny_keep_their_callers(shop):
    shop.apply(WEB, API, workload("cart"), namespace=DENY)
    assert "shop/web -> shop/cart" in shop.preview(WEB, API, cart("shop/api"), namespace=DENY)["caller-denied"]
    restarting = workload("cart", {"proxy-resources": {"cpuRequest": "200m"}})
    assert "shop/web -> shop/cart" in shop.preview(WEB, API, restarting, namespace=DENY)["caller-denied"]
    assert shop.preview(WEB, workload("api", {"timeouts": {"request": "1s"}}), namespace=DENY) == {}


@pytest.mark.parametrize("web", [[], [workload("web", {"inject": True, "skip-ports": {"outbound": [8080]}})]])
def test_a_caller_may_not_lose_its_identity(shop, web):
    target, off = workload("cart", {"inject": True} | allow("shop/*")), {"inject": None}
    shop.apply(workload("web", {"inject": True}), target, namespace=off)
    assert "shop/web -> shop/cart" in shop.preview(*web, target, namespace=off)["caller-denied"]
    del shop.seen["cart"]
    assert shop.preview(*web, target, namespace=off) == {}


def test_a_network_rule_needs_a_confirmation_where_unmeshed_callers_were_seen(shop):
    shop.calls(None, "cart")
    found = shop.preview(WEB, cart("shop/web", {"networks": ["10.1.0.0/16"]}))
    assert list(found) == ["caller-unconfirmed"] and "`client.ip`" in found["caller-unconfirmed"]


def test_traffic_that_cannot_be_read_stops_only_a_narrowing(shop):
    shop.apply(WEB, API, cart("shop/web", "shop/api"))
    shop.seen["cart"] = Unreadable("you may not create pods/portforward")
    message = shop.preview(WEB, API, cart("shop/web"))["traffic-unreadable"]
    assert "shop/cart: you may not create pods/portforward" in message
    assert shop.preview(WEB, API, cart("shop/web"), acknowledge=entry("traffic-unreadable", message)) == {}
    assert shop.preview(WEB, API, cart("shop/*")) == {}


@pytest.mark.parametrize(
    ("seen", "given", "passes"),
    [("HTTP/1", "gRPC", False), ("opaque", "HTTP/1", False), ("gRPC", "HTTP/2", True), ("HTTP/1", "opaque", True)],
)
def test_a_protocol_must_suit_what_the_port_carries(shop, seen, given, passes):
    shop.calls("web", "cart", seen)
    found = shop.preview(WEB, cart("shop/web", audit=True, ports=[{"port": 8080, "protocol": given}]))
    assert list(found) == ([] if passes else ["protocol-mismatch"])


@pytest.mark.parametrize(
    ("running", "says"),
    [
        ({"account": "default"}, "Its pods run as `default`"),
        ({"hostNetwork": True, "proxy": False}, "hostNetwork"),
        ({"annotations": {INJECT: "disabled"}, "proxy": False}, "linkerd.io/inject: disabled"),
        ({"securityContext": {"runAsUser": 2102}}, "the proxy's user or group ID"),
        ({"annotations": {"config.linkerd.io/skip-outbound-ports": "8000-9000"}}, "port 8080 skip its proxy"),
    ],
)
def test_a_named_caller_must_be_able_to_get_in(site, running, says):
    site.run("web", **running)
    site.run("cart")
    assert says in site.preview(WEB, cart("shop/web"))["caller-locked-out"]
    assert site.preview(WEB, cart("shop/*")) == {}
    site.apply(WEB, cart("shop/web"))
    assert site.preview(WEB, API, cart("shop/web", "shop/api")) == {}
    assert says in site.status()["caller-locked-out"]


@pytest.mark.parametrize("caller", ["shop/web", "shop/*", {"serviceAccount": "shop/web"}])
def test_rules_wait_until_their_callers_have_a_proxy(site, caller):
    site.apply(namespace={"inject": None})
    site.run("web", proxy=False)
    site.run("cart", proxy=False)
    assert "with `audit: true` on the rules" in site.preview(WEB, cart(caller))["caller-has-no-proxy"]
    assert site.preview(WEB, cart(caller, audit=True)) == {}
    site.apply(WEB, cart(caller, audit=True))
    site.restart("web")
    site.restart("cart")
    assert site.preview(WEB, cart(caller)) == {}


@pytest.mark.parametrize(
    ("running", "port", "says"),
    [
        ({"hostNetwork": True, "proxy": False}, 8080, "hostNetwork"),
        ({"annotations": {INJECT: "disabled"}, "proxy": False}, 8080, "linkerd.io/inject: disabled"),
        ({"service_port": 80}, 80, "Write `port: 8080, servicePort: 80`"),
        ({"pod": False}, 8008, "The pods listen on 8080"),
    ],
)
def test_a_rule_must_protect_its_port(site, running, port, says):
    site.run("cart", **running)
    assert says in site.preview(WEB, cart("shop/web", ports=[{"port": port}]))["rule-protects-nothing"]


def test_a_port_that_its_container_does_not_declare_may_have_a_rule(shop):
    assert shop.preview(WEB, cart("shop/web", ports=[{"port": 8080}, {"port": 9090}])) == {}


def test_a_rule_is_not_accepted_while_anyone_may_get_the_front_page(site):
    app = {"name": "app", "image": "none", "ports": [{"name": "http", "containerPort": 8080}]}
    site.run("cart", containers=[app | {"livenessProbe": {"httpGet": {"port": "http"}}}])
    assert list(site.preview(WEB, cart("shop/web"))) == ["probe-opens-path"]
    site.apply(WEB, cart("shop/web"))
    assert site.preview(WEB, API, cart("shop/web", "shop/api")) == {}


def test_pods_do_not_get_their_first_proxy_and_deny_at_once(site):
    site.apply(namespace={"inject": None})
    site.run("cart", proxy=False)
    assert "port 8080 would get `deny` with no rule" in site.preview(namespace=DENY)["traffic-unreadable"]
    assert site.preview(namespace={"defaultInboundPolicy": "audit"}) == {}
    assert site.preview(WEB, cart("shop/web"), namespace=DENY) == {}


def test_strangers_policies_count(shop):
    shop.policy("Server", "theirs", "v1beta3", podSelector={"matchLabels": {"app": "cart"}}, port="http")
    assert "the older Server shop/theirs" in shop.preview(WEB, cart("shop/web"))["rule-protects-nothing"]
    shop.client.delete(f"/apis/policy.linkerd.io/v1beta3/namespaces/{shop.name}/servers/theirs")
    client = {"meshTLS": {"serviceAccounts": [{"name": "web"}]}}
    shop.policy("ServerAuthorization", "theirs", "v1beta1", server={"name": "cart-8080"}, client=client)
    assert shop.preview(WEB, API, cart("shop/api")) == {}


def test_what_a_new_proxy_counted_before_it_had_its_policy_is_no_caller(shop):
    def preview(requests, by_default, seconds):
        shop.seen["cart"] = PodTraffic((Flow(8080, None, requests, by_default=by_default),), timedelta(seconds=seconds))
        return list(shop.preview(WEB, cart("shop/web")))

    shop.apply(WEB, workload("cart", {"allow": [{"from": ["shop/web"], "audit": True}]}))
    assert preview(3, 3, seconds=0) == []
    older_than_the_server, since_then, too_many = preview(3, 3, 600), preview(4, 3, 0), preview(47, 47, 0)
    assert older_than_the_server == since_then == too_many == ["caller-denied"]


def test_an_older_server_passes_only_while_it_does_the_same(shop):
    shop.policy("Server", "theirs", "v1beta3", podSelector={"matchLabels": {"app": "cart"}}, port="http")
    client = {"meshTLS": {"serviceAccounts": [{"name": "web"}]}}
    shop.policy("ServerAuthorization", "theirs", "v1beta1", server={"name": "theirs"}, client=client)

    def limited(*callers):
        workload = cart(*callers)
        return workload | {"traits": {"allow": [workload["traits"]["allow"][0] | {"clusterOnly": True}]}}

    assert list(shop.preview(WEB, cart("shop/web"))) == ["rule-protects-nothing"]
    assert shop.preview(WEB, limited("shop/web")) == {}
    time.sleep(1)  # A Server's age is known only to the second.
    shop.apply(WEB, limited("shop/web"))
    assert shop.status() == {}
    assert "rule-protects-nothing" in shop.preview(WEB, API, limited("shop/web", "shop/api"))
    assert "rule-protects-nothing" in shop.preview(WEB, limited())


def test_status_names_a_strangers_policy_or_route(shop):
    shop.apply(WEB, cart("shop/web"))
    assert shop.status() == {}
    server = {"group": "policy.linkerd.io", "kind": "Server", "name": "cart-8080"}
    shop.policy("HTTPRoute", "books", "v1beta3", parentRefs=[server], rules=[{"matches": [{"path": {"value": "/b"}}]}])
    assert "HTTPRoute shop/books applies to it" in shop.status()["access-differs"]
    shop.client.delete(f"/apis/policy.linkerd.io/v1beta3/namespaces/{shop.name}/httproutes/books")
    shop.policy("AuthorizationPolicy", "all", targetRef=server, requiredAuthenticationRefs=[])
    assert "admits more callers than the settings say: AuthorizationPolicy shop/all" in shop.status()["access-differs"]


def test_status_names_pods_that_do_not_enforce_what_is_declared(site):
    site.run("cart", proxy=False)
    site.run("other")
    site.apply(WEB, cart("shop/web"), namespace=DENY)
    message = site.status()["access-differs"]
    assert "(pod cart-1) admits more callers than the settings say: shop/cart has no proxy" in message
    assert "(pod other-1) admits more callers than the settings say: it has the default policy `all-unauth" in message
    assert message.count("linkerd-stack restart") == 2
    site.restart("cart")
    site.restart("other")
    assert site.status() == {}
    site.client.delete(f"/apis/policy.linkerd.io/v1beta3/namespaces/{site.name}/servers/cart-8080")
    assert "create Server shop/cart-8080" in site.status()["not-applied"]


def test_grants_that_nobody_uses_are_marked(shop):
    shop.apply(WEB, API, cart("shop/web", "shop/api"))
    enforcement = shop.enforcement()
    usage = port_usage(enforcement.change, enforcement.groups_in([shop.name]))
    rows = {row.target: row for row in usage if not row.route}
    row = rows[f"{shop.name}/cart"]
    assert [(each.callers, each.is_used) for each in row.permissions] == [
        (f"{shop.name}/api", False),
        (f"{shop.name}/web", True),
    ]
    assert [(each.caller, each.flow.requests, each.is_allowed) for each in row.calls] == [
        (f"{shop.name}/web", 47, True)
    ]
    assert rows[f"{shop.name}/web"].is_open


def probe_paths(site, declared):
    settings = site.settings(WEB, declared)
    objects = DeclaredWorkloads.of(site.owner, settings).survey(ClusterSnapshot(site.client)).objects
    routes = (each for each in objects if each["kind"] == "HTTPRoute" and ".probe-" in each["metadata"]["name"])
    return sorted(each["spec"]["rules"][0]["matches"][0]["path"]["value"] for each in routes)


def routed(name="cart", **more):
    rules = allow("shop/web", routes=["admin"])
    return workload(name, rules, routes={"admin": {"path": "/admin"}}, selector={"app": "cart"}, **more)


@pytest.mark.parametrize("declared", [routed(), routed("basket"), routed(type="stateful-server")])
def test_the_probes_are_those_of_the_selected_pods_whatever_the_entry_is_called(shop, declared):
    assert probe_paths(shop, declared) == ["/ready"]
    assert "probe-cut-off" not in shop.preview(WEB, declared)


def test_the_probe_of_a_pod_that_no_template_shows_is_not_cut_off(shop, monkeypatch):
    pod = shop.client.get(f"/api/v1/namespaces/{shop.name}/pods/cart-1")
    pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"] = "/up"
    metadata = {"name": "stray", "labels": pod["metadata"]["labels"], "annotations": pod["metadata"]["annotations"]}
    shop.client.request("POST", f"/api/v1/namespaces/{shop.name}/pods", {"metadata": metadata, "spec": pod["spec"]})
    assert "shop/stray: /up on port 8080" in shop.preview(WEB, routed())["probe-cut-off"]
    assert "probe-cut-off" not in shop.preview(WEB, routed(probes=[{"path": "/up"}]))
    monkeypatch.setattr(writes, "wait_until_accepted", lambda *_: False)
    shop.apply(WEB, routed())
    assert "denies the probe /up of shop/stray" in shop.status()["probe-denied"]


def test_only_the_declared_ports_of_a_machine_have_a_policy(site):
    def billing(*ports, **more):
        declared = group(traits=allow("shop/*"), ports=[{"port": port} for port in ports], service=False)
        return {"externalWorkloads": [declared], **more}

    site.apply(**billing(8080, 22))
    spec = {
        "meshTLS": {"identity": f"spiffe://cluster.local/{site.name}/billing", "serverName": "billing"},
        "ports": [{"port": 8080}, {"port": 22}],
        "workloadIPs": [{"ip": "10.9.0.7"}],
    }
    metadata = {"name": "billing-1", "labels": {"linkerd-stack/machine-group": "billing"}}
    site.create("workload.linkerd.io/v1beta1", "ExternalWorkload", "billing-1", metadata=metadata, spec=spec)

    assert site.preview(**billing(8080, 22, namespace=DENY)) == {}
    assert site.preview(**billing(8080)) == {}
    # The default policy holds a removed port until the machine has its new files. A new port was open to all.
    assert "shop/billing" in site.preview(**billing(8080, namespace=DENY))["traffic-unreadable"]
    assert "shop/billing" in site.preview(**billing(8080, 22, 9090))["traffic-unreadable"]
