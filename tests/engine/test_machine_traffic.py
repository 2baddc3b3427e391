"""The steps of docs/machines.md, with its SPIRE configuration, the output of `machine`, and real proxies."""

import json
import re
import shutil
import sys

import pytest
import yaml

from tests.lab.commands import CommandError
from tests.lab.machine import Machine
from tests.lab.programs import CHECKOUT, program, require
from tests.lab.traffic import application
from tests.workloads import allow, workload

MANUAL = (CHECKOUT / "docs/machines.md").read_text()
SERVER_CONFIG, ISSUER_CONFIG, AGENT_CONFIG = re.findall(r"```hcl\n(.*?)```", MANUAL, re.DOTALL)
BILLING, WEB, VM = "http://billing.shop:8080", "http://web.shop:8080", "machines/billing-1"
# What a caller's proxy answers to a request that it sends just as a machine that is still Ready closes the connection.
SENT_AS_IT_CLOSED = (500, "unexpected error")
STAY_CONNECTED = """
import socket, sys
connection = socket.create_connection((sys.argv[1], 9090))
connection.sendall(b"this is not HTTP, and it has no end" * 100)
print("connected")
connection.recv(1)
"""


def block(language, start):
    return re.search(rf"```{language}\n({start}.*?)```", MANUAL, re.DOTALL)[1]


def settings():
    config = yaml.safe_load(block("yaml", "config:"))["config"]
    (billing,) = config["linkerd:externalWorkloads"]
    billing["ports"].append({"name": "other", "port": 9090})
    billing["routes"] = {"admin": {"port": "http", "pathPrefix": "/admin"}}
    rules = [{"from": ["shop/web", "shop/billing"], "ports": ["http"]}, {"from": ["shop/ops"], "routes": ["admin"]}]
    billing["traits"] = {"allow": rules}
    workloads = [workload("web", allow("shop/billing")), workload("ops", allow("shop/web"))]
    return config | {"ha": False, "helm": {"wait": True}, "linkerd:workloads": workloads}


class Site:
    """A cluster, its stack, a SPIRE server and the first machine."""

    def __init__(self, cluster, stack):
        self.cluster, self.stack = cluster, stack
        # In clusterNetworks, as any private address is by default.
        self.spire = Machine(cluster, "spire", "10.200.0.2")
        self.spire.write("/etc/spire/kubeconfig", kubeconfig_for_spire(cluster))
        self.spire.write("/etc/spire/server.conf", SERVER_CONFIG)
        self.write_issuer()
        self.spire.start("server", "spire-server", "run", "-config", "/etc/spire/server.conf")
        self.wait_for_log(self.spire, "server", "Starting Server APIs")
        self.vm = self.join("billing-1", "10.200.0.10")

    def join(self, name, address):
        vm = Machine(self.cluster, name, address)
        registered = self.spire.run("sh", "-ec", block("sh", "spire-server token").replace("billing-1", name))
        vm.write("/etc/hosts", f"127.0.0.1 localhost\n{self.spire.address} spire.example.com\n")
        vm.write("/etc/spire/bundle.pem", self.stack.outputs()["trustBundle"])
        vm.write("/etc/spire/agent.conf", AGENT_CONFIG)
        self.run_spire_agent(vm, "-joinToken", re.search(r"Token: (\S+)", registered.stdout)[1])

        vm.serve(8080, 9090, 2222)
        for each in ("linkerd2-proxy", "spire-agent"):
            shutil.copy(program(each), vm.dir / "usr/local/bin")
        vm.run("sh", "-ec", block("sh", "useradd").splitlines()[0])
        self.copy_files(vm)
        vm.start_unit("linkerd-redirect")
        vm.start_unit("linkerd-proxy")
        return vm

    def declare(self, name, address, *, ready):
        """Leaves the rest of the stack file as a rotation has made it."""
        content = yaml.safe_load(self.stack.file.read_text())
        content["config"]["linkerd:externalWorkloads"][0]["machines"][name] = {"addresses": [address], "ready": ready}
        self.stack.file.write_text(yaml.safe_dump(content))
        self.stack.up()

    def write_issuer(self):
        issuer = self.stack.outputs()["issuerRef"]["name"]
        self.spire.write("/etc/spire/issuer.conf", ISSUER_CONFIG.replace('"linkerd-trust-anchor"', f'"{issuer}"'))

    def run_spire_agent(self, vm, *flags):
        vm.start("agent", "spire-agent", "run", "-config", "/etc/spire/agent.conf", *flags)
        self.wait_for_log(vm, "agent", "Starting Workload and SDS APIs")

    def ask_spire(self, *args):
        return json.loads(self.spire.run("spire-server", *args, "-output", "json").stdout)

    def update(self, vm):
        self.copy_files(vm)
        vm.restart_unit("linkerd-proxy")

    def copy_files(self, vm):
        self.stack.cli("machine", vm.name, "--out", vm.name)
        for file in (self.stack.dir / vm.name).iterdir():
            vm.write(f"/etc/linkerd/{file.name}", file.read_text())

    def wait_for_log(self, machine, name, text):
        try:
            self.cluster.wait_until(lambda: text in machine.log(name), f"`{text}`", 40)
        except TimeoutError as error:
            error.add_note(machine.log(name)[-3000:])
            raise

    def expect(self, caller, url, status):
        self.cluster.wait_until(lambda: self.cluster.request(caller, url) == status, f"{status} from {url}", 30)


def kubeconfig_for_spire(cluster):
    """With the permissions that the manual lists, and no more."""
    for command in (
        "create serviceaccount spire",
        "create role spire --verb=create,get,list,delete --resource=certificaterequests.cert-manager.io",
        "create rolebinding spire --role=spire --serviceaccount=linkerd:spire",
    ):
        cluster.kubectl(*command.split(), "--namespace=linkerd")
    token = cluster.kubectl("create", "token", "spire", "--namespace=linkerd", "--duration=2h").stdout.strip()
    return cluster.kubeconfig.read_text().replace(cluster.token, token).replace(cluster.server, cluster.server_for_pods)


@pytest.fixture(scope="module")
def site(module_lab):
    require("engine", "spire-server", "spire-agent")
    cluster = module_lab.cluster(linkerd="proxies")
    stack = module_lab.stack(cluster, settings() | {"linkerd:workloads": [], "linkerd:externalWorkloads": []})
    stack.up()
    cluster.wait_for_mesh()
    cluster.apply(*application("shop/web"), *application("shop/ops"), *application("shop/old", meshed=False))
    stack.configure(settings())
    stack.up()
    cluster.wait_for_rollouts("shop")
    return Site(cluster, stack)


def test_pods_call_the_machine_as_its_rules_and_routes_say(site):
    site.expect("shop/web", BILLING, 200)
    site.expect("shop/ops", f"{BILLING}/admin", 200)
    for address in (BILLING, f"http://{site.vm.address}:8080"):
        statuses = {
            caller: [site.cluster.request(f"shop/{caller}", address + path) for path in ("/", "/admin/users")]
            for caller in ("web", "ops", "old")
        }
        assert statuses == {"web": [200, 403], "ops": [403, 200], "old": [403, 403]}


def test_the_machine_calls_pods_as_their_rules_say(site):
    site.expect(VM, WEB, 200)
    assert site.cluster.request(VM, "http://ops.shop:8080") == 403
    assert site.cluster.request("shop/ops", WEB) == 403
    assert site.cluster.request(VM, BILLING) == 200


def test_both_directions_use_mtls(site):
    site.expect(VM, WEB, 200)
    site.expect("shop/web", BILLING, 200)
    metrics = site.vm.run("curl", "--noproxy", "*", "--silent", "127.0.0.1:4191/metrics").stdout
    web = "web.shop.serviceaccount.identity.linkerd.cluster.local"
    for direction, peer in (("inbound", "client_id"), ("outbound", "server_id")):
        assert re.search(rf'^request_total.*direction="{direction}".*tls="true",{peer}="{web}"', metrics, re.MULTILINE)


def test_a_port_with_no_rule_follows_the_default_policy(site):
    other, undeclared = (f"http://{site.vm.address}:{port}" for port in (9090, 2222))
    assert site.cluster.request("shop/old", other) == 200
    annotate = ["annotate", "externalworkload/billing-1", "--namespace=shop"]
    site.cluster.kubectl(*annotate, "config.linkerd.io/default-inbound-policy=all-authenticated")
    site.expect("shop/old", other, 403)
    assert site.cluster.request("shop/web", other) == site.cluster.request("shop/old", undeclared) == 200
    site.cluster.kubectl(*annotate, "config.linkerd.io/default-inbound-policy-")


def test_a_restart_makes_callers_wait_and_lets_no_stranger_in(site):
    cluster = site.cluster
    with (
        cluster.load("shop/web", BILLING) as inbound,
        cluster.load(VM, WEB) as outbound,
        cluster.load("shop/old", BILLING) as stranger,
    ):
        for _ in range(5):
            site.vm.restart_unit("linkerd-proxy")
            wait_for_more(cluster, inbound, outbound, stranger)
    assert set(inbound.failures) <= {SENT_AS_IT_CLOSED}
    assert outbound.failures == []
    assert len(stranger.failures) == stranger.sent


def test_an_open_tcp_connection_does_not_hold_up_a_restart(site):
    cluster = site.cluster
    with cluster.load("shop/web", BILLING) as inbound, cluster.load(VM, WEB) as outbound:
        for _ in range(3):
            site.spire.start_python("idle", sys.executable, "-uc", STAY_CONNECTED, site.vm.address)
            site.wait_for_log(site.spire, "idle", "connected")
            wait_for_more(cluster, inbound, outbound)
            site.vm.stop_unit("linkerd-proxy")
            assert "Graceful shutdown did not complete" in site.vm.log("linkerd-proxy")
            site.vm.start_unit("linkerd-proxy")
            site.spire.stop("idle")
        wait_for_more(cluster, inbound, outbound)
    assert set(inbound.failures) <= {SENT_AS_IT_CLOSED}
    assert outbound.failures == []


def wait_for_more(cluster, *loads):
    goals = [load.sent + 10 for load in loads]
    cluster.wait_until(lambda: all(load.sent > goal for load, goal in zip(loads, goals, strict=True)))


def test_a_proxy_that_cannot_get_its_policies_lets_nobody_in(site):
    """As when the files are copied before `pulumi up` has made the ExternalWorkload."""
    vm = site.vm
    vm.run("sed", "-i", "s/billing-1/billing-9/", "/etc/linkerd/proxy.env")
    with site.cluster.load("shop/old", BILLING) as stranger, pytest.raises(CommandError, match="no answer from the"):
        vm.restart_unit("linkerd-proxy")
    assert "unknown server" in vm.log("linkerd-proxy")
    assert len(stranger.failures) == stranger.sent > 0
    site.update(vm)
    site.expect("shop/web", BILLING, 200)


def test_the_proxy_outlives_its_agent_but_does_not_start_without_it(site):
    site.vm.stop("agent")
    site.expect(VM, WEB, 200)
    with pytest.raises(CommandError, match=r"No SPIRE agent listens on /run/spire/agent\.sock"):
        site.vm.restart_unit("linkerd-proxy")
    # Calls to the cluster's networks wait now, and the agent must still reach its server.
    site.run_spire_agent(site.vm)
    site.vm.start_unit("linkerd-proxy")
    site.expect(VM, WEB, 200)


def test_the_files_of_another_machine_are_refused(site):
    site.spire.write("/etc/linkerd/redirect.sh", (site.stack.dir / "billing-1/redirect.sh").read_text())
    refusal = site.spire.run("sh", "/etc/linkerd/redirect.sh", "check", check=False)
    assert refusal.returncode == 1
    assert "These files are for shop/billing-1, and this machine does not have its address" in refusal.stderr


def test_leaving_removes_every_rule(site):
    site.vm.stop_unit("linkerd-proxy")
    site.vm.stop_unit("linkerd-redirect")
    assert "LINKERD" not in site.vm.run("sh", "-ec", "iptables-save; ip6tables-save").stdout
    assert site.cluster.request("shop/old", f"http://{site.vm.address}:8080") == 200
    site.vm.start_unit("linkerd-redirect")
    site.vm.start_unit("linkerd-proxy")
    site.expect("shop/old", BILLING, 403)


def rotate_until_it_asks(stack):
    """Returns a function that acknowledges the step."""
    stop = stack.cli("rotate", "--apply", "--to=next", check=False)
    assert stop.returncode == 1
    assert "machines-unconfirmed" in stop.stdout
    change = re.search(r'change: "(.*?)"', stop.stdout)[1]

    def acknowledge():
        entry = "linkerd:acknowledge[0]"
        for key, value in (("code", "machines-unconfirmed"), ("change", change)):
            stack.pulumi("config", "set", "--path", f"{entry}.{key}", value)

    return acknowledge


def update_one_at_a_time(site, machines):
    for vm in machines:
        site.declare(vm.name, vm.address, ready=False)
        site.update(vm)
        site.declare(vm.name, vm.address, ready=True)


def trust_anchors_of(vm):
    return vm.run("cat", "/etc/linkerd/proxy.env").stdout.count("BEGIN CERTIFICATE")


def move_spire_to_the_signer(site, machines):
    site.write_issuer()
    site.spire.signal("server", "USR1")
    site.wait_for_log(site.spire, "server", "Plugin reconfigured")
    new = site.ask_spire("localauthority", "x509", "prepare")["prepared_authority"]
    fetch = "setpriv --reuid=linkerd-proxy /usr/local/bin/spire-agent api fetch x509 -socketPath /run/spire/agent.sock"
    site.cluster.wait_until(lambda: all("CA #2" in vm.run(*fetch.split()).stdout for vm in machines))
    site.ask_spire("localauthority", "x509", "activate", "-authorityID", new["authority_id"])
    old_root = site.ask_spire("localauthority", "x509", "show")["old"]["upstream_authority_subject_key_id"]
    site.ask_spire("upstreamauthority", "taint", "-subjectKeyID", old_root)
    for vm in machines:
        site.wait_for_log(vm, "agent", "Finished processing all tainted entries")
    return old_root


@pytest.mark.slow
def test_a_rotation_loses_no_request(site):
    cluster, stack, vm = site.cluster, site.stack, site.vm
    first_environment = (stack.dir / "billing-1/proxy.env").read_text()
    site.expect("shop/web", BILLING, 200)
    site.expect(VM, WEB, 200)
    with cluster.load("shop/web", BILLING) as inbound, cluster.load(VM, WEB) as outbound:
        second = ("billing-2", "10.200.0.11")
        site.declare(*second, ready=False)
        machines = [vm, site.join(*second)]
        site.declare(*second, ready=True)

        stack.cli("rotate", "--to=next")
        assert "stale-bundle" in stack.cli("machine", "billing-1", check=False).stdout

        acknowledge = rotate_until_it_asks(stack)
        update_one_at_a_time(site, machines)
        assert list(map(trust_anchors_of, machines)) == [2, 2]
        acknowledge()

        acknowledge = rotate_until_it_asks(stack)
        old_root = move_spire_to_the_signer(site, machines)
        acknowledge()

        stack.cli("rotate", "--apply", "--to=next")
        site.ask_spire("upstreamauthority", "revoke", "-subjectKeyID", old_root)
        update_one_at_a_time(site, machines)
        wait_for_more(cluster, inbound, outbound)
    print(f"{inbound.sent} requests in, {outbound.sent} out")
    assert inbound.failures == outbound.failures == []
    assert min(inbound.sent, outbound.sent) > 200
    assert list(map(trust_anchors_of, machines)) == [1, 1]
    for each in machines:
        url = f"http://{each.address}:8080"
        assert (cluster.request("shop/web", url), cluster.request("shop/ops", url)) == (200, 403)

    # A machine that was left out of the rotation is cut off.
    vm.write("/etc/linkerd/proxy.env", first_environment)
    with pytest.raises(CommandError, match="no certificate from SPIRE"):
        vm.restart_unit("linkerd-proxy")
    assert "UnknownIssuer" in vm.log("linkerd-proxy")
