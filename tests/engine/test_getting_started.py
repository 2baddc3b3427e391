"""docs/getting-started.md, step by step, on a running application with real proxies under load."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import yaml

from tests.lab.programs import CHECKOUT, charts
from tests.lab.traffic import application

GATEWAY, OUTSIDER = "edge/gateway", "kube-system/balancer"
URLS = {
    **{name: f"http://{name}.shop:8080/" for name in ("web", "cart", "search", "checkout", "orders", "stock")},
    **{name: f"http://{name}.shop:8080/" for name in ("shipping", "email", "users")},
    "catalog": "http://catalog.shop/",
    "payments": "grpc://payments.shop:7000/shop.Payments/Charge",
    "users-admin": "http://users.shop:9090/",
}
CALLS = {
    GATEWAY: ["web"],
    "shop/web": ["cart", "catalog", "search", "checkout", "users"],
    "shop/search": ["catalog"],
    "shop/checkout": ["cart", "orders", "payments"],
    "shop/orders": ["stock", "shipping"],
    "shop/stock": ["orders"],
    "shop/mailer": ["email", "users-admin"],
}
PORTS = {"payments": {"grpc": 7000}, "users": {"http": 8080, "admin": 9090}}
NAMESPACES = re.compile(r"^  linkerd:namespaces:\n(?:    .*\n)+", re.MULTILINE)
WORKLOADS = [GATEWAY, "shop/mailer", *(f"shop/{name}" for name in URLS if name != "users-admin")]


def manifests(name):
    account, deployment, service = application(name, ports=PORTS.get(name.partition("/")[2]), meshed=None)
    if name == "shop/catalog":
        service["spec"]["ports"] = [{"port": 80, "targetPort": "http"}]
    # The number of probes must fit their period, and the lab probes more often than the default says.
    deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["periodSeconds"] = 1
    return [account, deployment] if name == "shop/mailer" else [account, deployment, service]


class User:
    """Runs commands, and makes only the edits that they print."""

    def __init__(self, stack):
        self.stack, self.said, self.commands = stack, "", []
        self.workloads = stack.dir / "teams/platform.yaml"

    def run(self, command):
        program, *arguments = shlex.split(command)
        self.commands.append(command)
        done = self.stack.up() if program == "pulumi" else self.stack.cli(*arguments)
        print(f"$ {command}\n{done.stdout[-1500:]}{done.stderr}", flush=True)
        self.said = done.stderr if arguments[0] == "discover" else self.said

    def follow(self, command):
        assert command in self.said
        self.run(command)

    def copy_the_namespaces(self):
        (printed,) = NAMESPACES.findall(self.said)
        file = self.stack.dir / re.findall(r"put this in (\S+yaml)", self.said)[0]
        file.write_text(NAMESPACES.sub("", file.read_text()) + printed)


def new_project(lab, cluster):
    stack = lab.stack(cluster, name="dev")
    salt = yaml.safe_load(stack.file.read_text())["encryptionsalt"]
    for name in ("__main__.py", "Pulumi.yaml", stack.file.name):
        (stack.dir / name).unlink()
    stack.cli("init", "--stack=dev", f"--source=git+file://{CHECKOUT}")
    own = stack.file.read_text().replace('context: "dev"', f"context: {cluster.context}")
    stack.file.write_text(f"encryptionsalt: {salt}\n" + own.replace("base.yaml", "base.yaml, mesh/lab.yaml"))
    no_downloads = {
        "linkerd:charts": {"path": str(charts("2.20"))},
        "linkerd:certManager": {"charts": {"path": str(charts("cert-manager"))}},
    }
    (stack.dir / "mesh/lab.yaml").write_text(json.dumps({"config": no_downloads}))
    return stack


@pytest.mark.slow
def test_a_running_application_gets_least_privilege_and_loses_no_request(lab):
    cluster = lab.cluster(linkerd="proxies", cert_manager=False)
    for name in ("edge", "shop"):
        cluster.create_namespace(name)
    cluster.apply(*(each for name in WORKLOADS for each in manifests(name)))
    cluster.apply(*application(OUTSIDER, meshed=None))
    cluster.wait_for_rollouts("edge", "shop", "kube-system")
    calls = [(OUTSIDER, "http://gateway.edge:8080/")]
    calls += [(caller, URLS[target]) for caller, targets in CALLS.items() for target in targets]
    cluster.wait_until(lambda: all(cluster.request(*each) == 200 for each in calls))
    user, discover = User(new_project(lab, cluster)), "linkerd-stack discover --write teams/platform.yaml"

    with ExitStack() as running:
        loads = {each: running.enter_context(cluster.load(*each, 0.5)) for each in calls}

        def wait_for_every_caller():
            sent = {each: load.sent for each, load in loads.items()}
            cluster.wait_until(lambda: all(load.sent > sent[each] + 1 for each, load in loads.items()), "every caller")

        user.run(discover)
        user.copy_the_namespaces()
        user.follow("pulumi up")
        user.follow("linkerd-stack restart")
        user.follow("linkerd-stack restart --all -n edge -n shop")

        wait_for_every_caller()
        user.run(discover)
        assert f"{GATEWAY} has had callers with no proxy" in user.said
        (anyone,) = re.findall(r"^  (\{networks: .*)", user.said, re.MULTILINE)
        user.workloads.write_text(user.workloads.read_text().replace("from: []", f"from: [{anyone}]", 1))
        user.follow("pulumi up")

        user.run(discover)
        # On a busy machine, a probe may reach a new proxy before its policy does.
        for command in re.findall(r"^  linkerd-stack (restart --all .*)", user.said, re.MULTILINE):
            user.stack.cli(*shlex.split(command))
            wait_for_every_caller()
            user.said = user.stack.cli(*shlex.split(discover)[1:]).stderr
        assert "warning" not in user.said and "delete the `audit: true` lines" in user.said
        user.workloads.write_text(re.sub(r" *audit: true\n", "", user.workloads.read_text()))
        user.copy_the_namespaces()
        user.follow("pulumi up")
        user.follow("linkerd-stack restart")
        user.run("linkerd-stack status --access")

        # A pod's calls to itself do not pass its proxy's rules.
        pairs = [(one, other) for one in WORKLOADS for other in URLS if one != f"shop/{other.removesuffix('-admin')}"]
        with ThreadPoolExecutor(4) as pool:
            statuses = pool.map(lambda pair: cluster.request(pair[0], URLS[pair[1]]), pairs)
            got = dict(zip(pairs, statuses, strict=True))
    print(sum(load.sent for load in loads.values()), "requests;", len(pairs), "pairs")
    assert {each: load.failures for each, load in loads.items() if load.failures} == {}
    assert got == {(caller, target): 200 if target in CALLS.get(caller, ()) else 403 for caller, target in pairs}
    for pod in (each for name in ("edge", "shop") for each in cluster.get("pods", namespace=name)["items"]):
        assert pod["metadata"]["annotations"]["config.linkerd.io/default-inbound-policy"] == "deny"
    guide = (CHECKOUT / "docs/getting-started.md").read_text()
    assert re.findall(r"^(?:pulumi up|linkerd-stack (?!init)).*?(?= *#|$)", guide, re.MULTILINE) == user.commands
