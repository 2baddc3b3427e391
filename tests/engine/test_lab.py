"""The lab does what the other tests rely on."""

import json
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from lightkube.resources.core_v1 import Namespace
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.lab import pki
from tests.lab.commands import eventually
from tests.lab.programs import CHECKOUT
from tests.lab.traffic import application


def test_charts_render_as_published(helm, charts):
    objects = helm.template(charts("2.20") / "linkerd2-cni")
    assert "DaemonSet" in {each["kind"] for each in objects}
    assert "linkerdVersionValue" not in str(objects)


def test_the_api_server_has_the_real_crds(api_cluster, namespace):
    for kind in ("externalworkloads.workload.linkerd.io", "certificates.cert-manager.io"):
        assert api_cluster.get(kind, namespace=namespace)["items"] == []
    assert api_cluster.get("secret", "absent", namespace=namespace) is None
    assert api_cluster.client().get(Namespace, namespace).metadata.name == namespace


def test_a_cluster_has_no_route_out(api_cluster):
    assert api_cluster.run("ip", "route", "show").stdout == ""
    assert len(api_cluster.run("ip", "-oneline", "link", "show", "up").stdout.splitlines()) == 1


def test_two_clusters_run_at_once(lab, api_cluster, namespace):
    old = lab.api_cluster(crds=False, kubernetes="1.31")
    assert old.api.call("GET", "/version")["minor"] == "31"
    assert old.get("namespace", namespace) is None

    old.reach(api_cluster)
    assert old.get("namespace", namespace, f"--kubeconfig={api_cluster.kubeconfig}")


def test_a_killed_run_leaves_nothing_behind(api_cluster):
    script = (
        "from tests.lab.factory import Lab\n"
        "cluster = Lab().api_cluster(crds=False)\n"
        "print(cluster.dir, cluster.port, flush=True)\n"
        "input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=CHECKOUT, **pipes) as run:
        folder, port = run.stdout.readline().split()
        assert f"--secure-port={port}" in command_lines()
        run.send_signal(signal.SIGKILL)
    eventually(lambda: not Path(folder).exists(), "the folder to go")
    eventually(lambda: f"--secure-port={port}" not in command_lines(), "the API server to go")


def command_lines():
    return subprocess.run(["sh", "-c", "cat /proc/*/cmdline"], capture_output=True).stdout.decode(errors="replace")


def test_a_stack_runs_a_program_against_its_cluster(lab):
    cluster = lab.api_cluster(crds=False)
    stack = lab.stack(cluster, program=PROGRAM)
    stack.set_secret("word", "hidden")
    stack.configure({"place": "here"})

    stack.up()
    assert cluster.get("namespace", "here")
    assert stack.outputs("--show-secrets")["word"] == "hidden"
    assert "hidden" not in json.dumps(stack.export())
    stack.preview("--refresh", "--expect-no-changes")


PROGRAM = """
import pulumi, pulumi_kubernetes, pulumi_random, pulumi_tls
config = pulumi.Config()
pulumi_kubernetes.core.v1.Namespace("place", metadata={"name": config.require("place")})
pulumi_random.RandomInteger("number", min=1, max=9)
pulumi_tls.PrivateKey("key", algorithm="ECDSA")
pulumi.export("word", config.require_secret("word"))
"""


def test_cert_managers_chart_runs_with_its_webhook(lab, charts):
    cluster = lab.cluster(cert_manager=False, linkerd="simulated")
    chart = charts("cert-manager") / "cert-manager"
    cluster.helm(
        "install", "cert-manager", chart, "-n", "cert-manager", "--create-namespace", "--set=crds.enabled=true"
    )

    issuer = {"apiVersion": "cert-manager.io/v1", "kind": "Issuer", "metadata": {"name": "own"}}
    assert "denied the request" in cluster.apply(issuer | {"spec": {}}, check=False).stderr
    spec = {"secretName": "leaf", "dnsNames": ["leaf.example"], "issuerRef": {"name": "own"}}
    cluster.apply(issuer | {"spec": {"selfSigned": {}}}, issuer | {"kind": "Certificate", "spec": spec})
    assert cluster.wait_until(lambda: cluster.get("secret", "leaf"))["data"]["tls.crt"]


def test_real_controllers_serve_webhooks_that_must_not_fail(lab):
    cluster = lab.cluster(nodes=3)
    cluster.install_mesh({"webhookFailurePolicy": "Fail", "controllerReplicas": 3, "enablePodAntiAffinity": True})
    assert "starting gRPC server" in cluster.logs("linkerd", "linkerd-identity", "identity")

    cluster.apply(*application("default/web", replicas=2))
    cluster.kubectl("create", "job", "once", "--image=none")
    cluster.wait_for_rollouts("default")
    for pod in cluster.get("pods", "--selector=app=web")["items"]:
        statuses = {each["name"]: each for each in pod["status"]["initContainerStatuses"]}
        assert statuses["linkerd-proxy"]["state"]["running"]["startedAt"]
    cluster.kubectl("wait", "job/once", "--for=condition=Complete")


WEB = "http://web.shop:8080/"


@pytest.fixture(scope="module")
def shop(module_lab):
    cluster = module_lab.cluster(linkerd="proxies")
    cluster.install_mesh()
    cluster.create_namespace("shop")
    for name, meshed in {"web": True, "cart": True, "other": True, "plain": False}.items():
        cluster.apply(*application(f"shop/{name}", meshed=meshed))
    cluster.wait_for_rollouts("shop")
    return cluster


def test_real_proxies_answer_as_the_policy_says(shop):
    def answers():
        return {caller: shop.request(f"shop/{caller}", WEB) for caller in ("cart", "other", "plain")}

    shop.wait_until(lambda: answers() == {"cart": 200, "other": 200, "plain": 200})
    metadata = {"name": "web", "namespace": "shop"}
    server = {"podSelector": {"matchLabels": {"app": "web"}}, "port": "http", "proxyProtocol": "HTTP/1"}
    grant = {
        "targetRef": {"group": "policy.linkerd.io", "kind": "Server", "name": "web"},
        "requiredAuthenticationRefs": [{"kind": "ServiceAccount", "name": "cart"}],
    }
    shop.apply(
        {
            "apiVersion": "policy.linkerd.io/v1alpha1",
            "kind": "AuthorizationPolicy",
            "metadata": metadata,
            "spec": grant,
        },
        {"apiVersion": "policy.linkerd.io/v1beta3", "kind": "Server", "metadata": metadata, "spec": server},
    )
    shop.wait_until(lambda: answers()["other"] != 200)
    assert answers() == {"cart": 200, "other": 403, "plain": 403}


def test_a_load_loses_nothing_while_every_pod_is_replaced(shop):
    shop.wait_until(lambda: shop.request("shop/cart", WEB) == 200)
    with shop.load("shop/cart", WEB) as load:
        for namespace in ("linkerd", "shop"):
            shop.kubectl("rollout", "restart", "deployment", f"--namespace={namespace}")
            shop.wait_for_rollouts(namespace)
        sent_by_old_pods = load.sent
        shop.wait_until(lambda: load.sent > sent_by_old_pods + 10)
    assert sent_by_old_pods > 0
    assert load.failures == []


def test_a_load_counts_failures(shop):
    with shop.load("shop/cart", f"{WEB}status/503") as load:
        shop.wait_until(lambda: load.sent >= 3)
    assert [answer.status for answer in load.failures] == [503] * load.sent


def test_identity_sees_a_changed_secret(shop):
    stranger = pki.issue("identity.linkerd.cluster.local")
    name = "linkerd-identity-issuer"
    patch = ["patch", "secret", name, "--namespace=linkerd", "--patch"]
    original = shop.get("secret", name, namespace="linkerd")["data"]

    shop.kubectl(*patch, json.dumps({"stringData": {"tls.crt": stranger.certificate_pem, "tls.key": stranger.key_pem}}))
    assert shop.wait_until(lambda: "IssuerUpdateSkipped" in str(shop.get("events", namespace="linkerd")))
    shop.kubectl(*patch, json.dumps({"data": original}))
    assert shop.wait_until(lambda: "IssuerUpdated" in str(shop.get("events", namespace="linkerd")))


DENY = {"config.linkerd.io/default-inbound-policy": "deny"}
PORTS = {"http": 8080, "other": 9090}


@pytest.fixture(scope="module")
def bank(shop):
    """A namespace that denies by default, beside the shop."""
    shop.create_namespace("bank", annotations=DENY)
    shop.apply(
        *application("bank/vault", ports=PORTS, annotations={"config.linkerd.io/skip-inbound-ports": "9000-9100"}),
        *application("bank/host", pod_spec={"hostNetwork": True}),
    )
    shop.wait_for_rollouts("bank")
    return shop


def pod_of(cluster, name):
    namespace, app = name.split("/")
    (pod,) = cluster.get("pods", f"--selector=app={app}", namespace=namespace)["items"]
    return pod


def forward(cluster, name, ports, token=None):
    metadata = pod_of(cluster, name)["metadata"]
    path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/portforward?ports={ports}"
    return connect(
        cluster.server.replace("https", "wss") + path,
        ssl=ssl.create_default_context(cafile=cluster.dir / "ca.crt"),
        additional_headers={"Authorization": f"Bearer {token or cluster.token}"},
        subprotocols=["v4.channel.k8s.io"],
        proxy=None,
    )


def get_metrics(connection, channel=0):
    """All that came on each channel."""
    connection.send(bytes([channel]) + b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
    channels = {}
    for message in connection:
        channels[message[0]] = channels.get(message[0], b"") + message[1:]
    return channels


def test_a_port_forward_reads_a_proxy_that_denies_everyone(bank):
    address = pod_of(bank, "bank/vault")["status"]["podIP"]
    assert bank.request("shop/cart", f"http://{address}:4191/metrics") == 403
    bank.wait_until(lambda: bank.request("shop/cart", "http://vault.bank:8080/") == 403)

    with forward(bank, "bank/vault", "4191") as connection:
        channels = get_metrics(connection)
    port = (4191).to_bytes(2, "little")
    assert channels[0].startswith(port + b"HTTP/1.1 200 OK")
    assert channels[1] == port
    denials = [line for line in channels[0].splitlines() if line.startswith(b"inbound_http_authz_deny_total")]
    assert any(b'target_port="8080"' in line and b'client_id="cart.shop.' in line for line in denials)


def test_a_closed_port_is_an_error_on_its_own_channel(bank):
    with forward(bank, "bank/vault", "1,4191") as connection:
        channels = get_metrics(connection, channel=2)
    assert b"error forwarding port 1 " in channels[1] and b"refused" in channels[1]
    assert b"200 OK" in channels[2]


def test_a_port_forward_needs_its_permission(bank):
    token = bank.kubectl("create", "token", "vault", "--namespace=bank").stdout.strip()

    def status():
        try:
            with forward(bank, "bank/vault", "4191", token) as connection:
                return connection.response.status_code
        except InvalidStatus as refusal:
            return refusal.response.status_code

    assert status() == 403
    bank.kubectl("create", "role", "forward", "--namespace=bank", "--verb=get,create", "--resource=pods/portforward")
    bank.kubectl("create", "rolebinding", "forward", "-n", "bank", "--role=forward", "--serviceaccount=bank:vault")
    bank.wait_until(lambda: status() == 101, "the permission")


def test_kubectl_shows_a_containers_log(bank):
    logs = ["logs", "deployment/vault", "--namespace=bank", "--container=linkerd-proxy"]
    assert "Certified identity" in bank.kubectl(*logs).stdout
    assert len(bank.kubectl(*logs, "--tail=2").stdout.splitlines()) == 2


def test_a_pod_on_the_host_network_runs_with_no_proxy(bank):
    pod = pod_of(bank, "bank/host")
    assert pod["status"]["podIP"] == pod["status"]["hostIP"] == "10.43.0.1"
    assert "initContainers" not in pod["spec"]
    bank.wait_until(lambda: bank.request("shop/cart", "http://host.bank:8080/") == 200)
    bank.wait_until(lambda: bank.request("bank/host", "http://vault.bank:8080/") == 403)


@pytest.mark.parametrize("cni", [False, True], ids=["linkerd-init", "cni"])
def test_skipped_ports_and_the_proxys_user_go_past_the_proxy(lab, charts, cni):
    cluster = lab.cluster(cert_manager=False, linkerd="proxies")
    if cni:
        cluster.helm("install", "cni", charts("2.20") / "linkerd2-cni", "--set-string=ignoreOutboundPorts=7070")
    cluster.install_mesh({"cniEnabled": cni, "proxyInit": {"ignoreOutboundPorts": "" if cni else "7070"}})
    cluster.create_namespace("shop")
    meshed_only = {
        "config.linkerd.io/default-inbound-policy": "all-authenticated",
        "config.linkerd.io/skip-inbound-ports": "9000-9100",
    }
    cluster.apply(
        *application("shop/web", ports=PORTS | {"third": 7070}, annotations=meshed_only),
        *application("shop/cart"),
        *application("shop/plain", meshed=False),
        *application("shop/skips", annotations={"config.linkerd.io/skip-outbound-ports": "8080"}),
        *application("shop/same-user", pod_spec={"securityContext": {"runAsUser": 2102}}),
    )
    cluster.wait_for_rollouts("shop")
    expected = {
        ("cart", 8080): 200,
        ("cart", 7070): 403,
        ("plain", 8080): 403,
        ("plain", 9090): 200,
        ("skips", 8080): 403,
        ("skips", 7070): 200,  # Its annotation replaces the mesh's list.
        ("same-user", 8080): 403,
    }

    def answers():
        return {
            (caller, port): cluster.request(f"shop/{caller}", f"http://web.shop:{port}/") for caller, port in expected
        }

    cluster.wait_until(lambda: set(answers().values()) <= {200, 403}, "the Service")
    assert answers() == expected
