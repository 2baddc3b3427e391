"""`discover` on pods and policies in an API server. The proxies' counts are given.

tests/engine/test_discover.py takes the same path with real proxies.
"""

import json
import re
import shlex
import time
from datetime import timedelta

import pytest
import yaml
from click.testing import CliRunner

from linkerd_stack.access.traffic import Flow, PodTraffic, Unreadable
from linkerd_stack.cli.main import main
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.client.kubeconfig import ClusterConfig
from linkerd_stack.cluster.live import applications
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.survey import owner_of
from linkerd_stack.cluster.writes import workloads as writes
from linkerd_stack.render.parts.control_plane import ControlPlanePart
from linkerd_stack.render.traits.desired import Desired
from tests.lab.traffic import application
from tests.manifests import account, grant, policy, ref, server
from tests.workloads import checked

QUIET = PodTraffic((), timedelta(minutes=12))


class Site:
    """A namespace with three workloads, and a control plane's configuration of its own."""

    def __init__(self, cluster, client, folder):
        self.cluster, self.client, self.file = cluster, client, folder / "workloads.yaml"
        self.name, self.home, self.seen = cluster.create_namespace(), cluster.create_namespace(), {}
        self.mesh = {"ha": False, "controlPlane": {"namespace": self.home}, "namespaces": {self.name: {"inject": True}}}
        config = {f"linkerd:{key}": value for key, value in (self.mesh | {"workloadsFile": self.file.name}).items()}
        config["kubernetes:kubeconfig"] = str(cluster.kubeconfig)
        (folder / "Pulumi.dev.yaml").write_text(json.dumps({"config": config}))
        values = {"values": yaml.safe_dump(ControlPlanePart(checked(self.mesh)).release.values)}
        self.post(
            f"/api/v1/namespaces/{self.home}/configmaps", {"metadata": {"name": "linkerd-config"}, "data": values}
        )
        for name in ("web", "api", "cart"):
            self.create(*application(f"shop/{name}", meshed=None))
            self.start(name)

    def post(self, path, body):
        self.client.request("POST", path, body)

    def create(self, *objects):
        for each in objects:
            path = ClusterSnapshot(self.client).collection(each["apiVersion"], each["kind"], self.name)
            self.post(path, each | {"metadata": each["metadata"] | {"namespace": self.name}})

    def start(self, name, *, proxy=True, default=None):
        self.client.delete(f"/api/v1/namespaces/{self.name}/pods/{name}-1")
        annotations = {"linkerd.io/proxy-version": "1", "config.linkerd.io/default-inbound-policy": default or ""}
        metadata = {
            "name": f"{name}-1",
            "labels": {"app": name} | ({"linkerd.io/control-plane-ns": self.home} if proxy else {}),
            "annotations": annotations if proxy else {},
            "ownerReferences": [
                {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-1", "uid": "1", "controller": True}
            ],
        }
        spec = {"serviceAccountName": name, "containers": [{"name": "app", "image": "none"}]}
        self.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def calls(self, target, *accounts, port=8080):
        identities = (
            each and f"{each}.{self.name}.serviceaccount.identity.{self.home}.cluster.local" for each in accounts
        )
        self.seen[target] = PodTraffic(tuple(Flow(port, each, 47) for each in identities), QUIET.window)

    def traffic_of(self, cluster, settings, pods):
        return {
            f"{self.name}/{p['metadata']['name']}": self.seen.get(p["metadata"]["labels"]["app"], QUIET) for p in pods
        }

    def discover(self, *flags):
        """Returns each workload's rules, with `shop` for the namespace."""
        arguments = ["discover", "-n", self.name, "--write", self.file.name, *flags]
        first, content = CliRunner().invoke(main, arguments, catch_exceptions=False), self.file.read_text()
        assert first.exit_code == 0, first.output
        assert CliRunner().invoke(main, ["check"]).exit_code == 0
        assert "nothing is new" in CliRunner().invoke(main, arguments).stdout
        self.output, self.said, self.text = (
            first.stderr,
            *(t.replace(self.name, "shop") for t in (first.stderr, content)),
        )
        return {each["name"]: each.get("traits", {}).get("allow") for each in yaml.safe_load(self.text)}

    def up(self):
        settings = checked(self.mesh | {"workloads": yaml.safe_load(self.file.read_text())})
        writes.reconcile(ClusterSnapshot(self.client), owner_of(self.name), Desired.of(settings), [])


@pytest.fixture
def site(api_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Client(ClusterConfig(str(api_cluster.kubeconfig))) as client:
        site = Site(api_cluster, client, tmp_path)
        monkeypatch.setattr(applications, "traffic_of", site.traffic_of)
        yield site
        writes.reconcile(ClusterSnapshot(client), owner_of(site.name), Desired(), [])


def audit(*callers, port="http"):
    return [{"ports": [port], "audit": True, "from": list(callers)}]


def test_callers_become_rules_and_what_was_not_seen_is_marked(site):
    pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "none"}]}}
    spec = {"schedule": "@monthly", "jobTemplate": {"spec": {"template": pod}}}
    site.create({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": spec})
    site.calls("cart", "web", "stranger", None)
    site.calls("web", "api", port=9090)
    assert site.discover() == {
        "api": audit(),
        "cart": audit({"serviceAccount": "shop/stranger"}, "shop/web"),
        "report": None,
        "web": audit() + audit("shop/api", port=9090),
    }
    assert "- shop/web  # 47 requests in 12 minutes\n" in site.text
    assert "from: []  # no calls in 12 minutes" in site.text
    assert "# CronJobs that have not run in that time: shop/report" in site.text
    assert "# callers with no proxy" in site.text
    assert "[unmeshed-callers]" in site.said and "[job-not-seen]" in site.said and "Read 3 of 3 proxies" in site.said


def test_later_runs_add_callers_under_audit_and_never_remove_one(site):
    site.calls("cart", "web")
    site.discover()
    site.up()
    site.calls("cart", "api")
    site.calls("api", "web")
    rules = site.discover()
    assert (rules["cart"], rules["api"]) == (audit("shop/web", "shop/api"), audit("shop/web"))
    assert "no calls" not in site.text.partition("name: cart")[0]
    site.file.write_text(re.sub(r" *audit: true\n", "", site.file.read_text()))
    site.calls("api", "cart")
    assert site.discover()["api"] == [{"ports": ["http"], "from": ["shop/web"]}]
    assert "[caller-not-added]" in site.said


def test_no_rule_opens_a_closed_port(site):
    site.start("cart", default="all-authenticated")
    site.start("api", default="deny")
    site.calls("cart", "web")
    rules = site.discover()
    assert rules["cart"] == [{"ports": ["http"], "from": [each]} for each in ("shop/web", {"identity": "*"})]
    assert rules["api"] is None


def test_unknown_traffic_gives_no_rule(site):
    assert site.discover("--no-traffic") == {"api": None, "cart": None, "web": None}
    site.start("api", proxy=False)
    site.seen["cart"] = Unreadable("it needs pods/portforward")
    assert site.discover() == {"api": None, "cart": None, "web": audit()}
    assert "pods/portforward" in site.said and "linkerd-stack restart" in site.said


def test_it_says_what_to_delete_only_once_the_stacks_policies_are_in_place(site):
    shared = ref("MeshTLSAuthentication", "shared")
    site.create(
        server("cart"),
        server(None, 4191, "admin"),
        *(policy("MeshTLSAuthentication", name, {"identityRefs": [account("web")]}) for name in ("shared", "own")),
        grant("to-cart", ref("Server", "cart-http"), shared),
        grant("to-cart-too", ref("Server", "cart-http"), ref("MeshTLSAuthentication", "own")),
        grant("to-admin", ref("Server", "admin"), shared),
        grant("to-all", {"kind": "Namespace", "name": site.name}, account("api")),
    )
    rules = site.discover()["cart"]
    assert rules == [{"ports": ["http"], "from": ["shop/web", "shop/api"]}]
    assert "kubectl" not in site.said and "Server shop/admin is left alone" in site.said
    time.sleep(1)  # A Server's age is known only to the second.
    site.up()
    site.discover()
    commands = re.findall(r"^  kubectl (.*)", site.output, re.MULTILINE)
    assert [re.findall(r"/(\S+)", each) for each in commands] == [["cart-http"], ["to-cart", "to-cart-too", "own"]]
    for each in commands:
        site.cluster.kubectl(*shlex.split(each))
    assert site.discover()["cart"] == rules and "kubectl" not in site.said


def test_a_caller_whose_account_others_have_too_is_pointed_out(site):
    site.create(application("shop/twin", meshed=None, service_account="web")[1])
    site.calls("cart", "web")
    assert site.discover()["cart"] == audit({"serviceAccount": "shop/web"})
    assert "shop/twin, shop/web share a service account" in site.said
