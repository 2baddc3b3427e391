"""Guards, restarts and rotations with real Pulumi, cert-manager and injector, and pods that kwok plays."""

import json
import sys
import time
from datetime import UTC, datetime

import pytest

from tests.lab.commands import kill_when
from tests.support import root, signing

SETTINGS = {"ha": False}
INJECT = {"linkerd.io/inject": "enabled"}


def workload(kind, name, annotations=None, **spec):
    labels = {"app": name}
    pod = {"containers": [{"name": "app", "image": "none"}], **({"restartPolicy": "Never"} if kind == "Job" else {})}
    template = {"metadata": {"labels": labels, "annotations": annotations or {}}, "spec": pod}
    selector = {} if kind == "Job" else {"selector": {"matchLabels": labels}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "shop"},
        "spec": {**selector, "template": template, **spec},
    }


def pods(cluster, namespace="shop"):
    return cluster.api.call("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]


def status(stack):
    return json.loads(stack.cli("status", "--json").stdout)


def chains(report, authority):
    rows = [row for row in report["certificates"] if row["authority"] == authority]
    return [row["name"] for row in rows if row["kind"] == "root"], {name for row in rows for name in row["roots"]}


@pytest.fixture(scope="module")
def shop(module_lab):
    cluster = module_lab.cluster(nodes=3)
    stack = module_lab.stack(cluster, SETTINGS | {"viz": {"enabled": True}, "controlPlane": {"helm": {"wait": True}}})
    stack.file.write_text(stack.file.read_text() + "  # A comment to keep.\n")
    stack.up()
    cluster.wait_for_mesh()
    cluster.create_namespace("shop", annotations=INJECT)
    cluster.apply(
        *(workload("Deployment", f"web-{number}", replicas=7) for number in range(5)),
        *(workload("StatefulSet", f"db-{number}", replicas=3) for number in range(3)),
        *(workload("DaemonSet", f"agent-{number}") for number in range(2)),
    )
    cluster.wait_until(lambda: sum(pod["status"]["phase"] == "Running" for pod in pods(cluster)) == 50)
    return cluster, stack


def test_a_new_state_cannot_swap_the_live_roots(module_lab, shop):
    cluster, _ = shop
    before = cluster.get("secrets,configmaps", namespace="linkerd")
    stranger = module_lab.stack(cluster, SETTINGS, name="lost")
    for refused in (stranger.preview(check=False), stranger.up(check=False)):
        assert refused.returncode
        assert "the state is new or lost" in refused.stdout
        assert 'change: "trust: initial -> initial @' in refused.stdout
        assert "Traceback" not in refused.stdout
    assert cluster.get("secrets,configmaps", namespace="linkerd") == before


def helm_is_upgrading(cluster):
    path = "/api/v1/namespaces/linkerd/secrets?labelSelector=status%3Dpending-upgrade"
    return bool(cluster.api.call("GET", path)["items"])


@pytest.mark.slow
def test_a_rotation_that_is_killed_at_each_step_resumes(shop):
    cluster, stack = shop
    first_pods = {pod["metadata"]["uid"] for pod in pods(cluster)}

    def exists(path):
        return cluster.api.answers(path.format("namespaces/linkerd"))

    def signer():
        path = "/apis/cert-manager.io/v1/namespaces/linkerd/certificates/linkerd-identity-issuer"
        return cluster.api.call("GET", path)["spec"]["issuerRef"]["name"]

    moments = [
        lambda _: "name: next" in stack.file.read_text(),
        lambda _: exists("/apis/cert-manager.io/v1/{}/issuers/linkerd-trust-anchor-next"),
        lambda _: helm_is_upgrading(cluster),
        lambda said: "Workloads [5/" in said,
        lambda _: "signer: next" in stack.file.read_text(),
        lambda _: signer() == "linkerd-trust-anchor-next",
        lambda said: "Control plane [0/" in said,
        lambda said: "Workloads [5/" in said,
        lambda _: "name: initial" not in stack.file.read_text(),
        lambda _: not exists("/apis/cert-manager.io/v1/{}/issuers/linkerd-trust-anchor"),
        lambda said: "Workloads [5/" in said,
    ]
    rotate = sys.executable, "-um", "linkerd_stack", "rotate", "--apply", "--to=next"
    said = "".join(kill_when(stack.start(*rotate), each, plugins_too=number < 6) for number, each in enumerate(moments))
    assert "Releasing the lock" in said
    assert "unfinished upgrade of linkerd-control-plane" in said
    assert "no rotation is under way" in stack.cli("rotate", "--apply", "--to=next").stdout

    report = status(stack)
    assert chains(report, "identity") == (["next"], {"next"})
    assert (report["findings"], report["rotations"], report["pods"]["stale"]) == ([], [], 0)
    assert len(pods(cluster)) == 50
    assert all("linkerd.io/trust-root-sha256" in pod["metadata"]["annotations"] for pod in pods(cluster))
    assert first_pods.isdisjoint(pod["metadata"]["uid"] for pod in pods(cluster))
    assert "# A comment to keep." in stack.file.read_text()
    assert not stack.export()["deployment"].get("pending_operations")
    stack.preview("--expect-no-changes")


@pytest.mark.parametrize("authority", ["webhook", pytest.param("viz", marks=pytest.mark.slow)])
def test_the_other_authorities_rotate_with_no_workload_restarted(shop, authority):
    cluster, stack = shop
    stack.cli("restart")
    before = {pod["metadata"]["uid"] for pod in pods(cluster)}
    stack.cli("rotate", "--apply", f"--authority={authority}", "--to=next")
    assert chains(status(stack), authority) == (["next"], {"next"})
    assert {pod["metadata"]["uid"] for pod in pods(cluster)} == before
    cluster.wait_for_mesh()


@pytest.fixture
def with_a_bare_pod_and_a_job(shop):
    cluster, _ = shop
    bare = {"metadata": {"name": "bare"}, "spec": {"containers": [{"name": "app", "image": "none"}]}}
    cluster.api.call("POST", "/api/v1/namespaces/shop/pods", bare)
    cluster.apply(workload("Job", "report", {"lab.invalid/keep-running": "true"}))
    cluster.wait_until(lambda: len(pods(cluster)) == 52)
    yield shop
    cluster.kubectl("delete", "pod/bare", "job/report", "--namespace=shop")
    cluster.wait_until(lambda: len(pods(cluster)) == 50)


def test_a_bare_pod_holds_a_rotation_up_which_can_then_be_reversed(with_a_bare_pod_and_a_job):
    cluster, stack = with_a_bare_pod_and_a_job
    roots = chains(status(stack), "identity")

    stopped = stack.cli("rotate", "--apply", "--to=later", "--wave-size=20", check=False)
    assert stopped.returncode == 1
    assert "shop/pod/bare (bundle) was left as it is: it is a bare pod" in stopped.stdout
    assert "shop/job/report (bundle) was left as it is" in stopped.stdout
    assert "would reject what it signs: shop/job/report, shop/pod/bare." in stopped.stdout
    assert len(pods(cluster)) == 52

    stack.cli("rotate", "--apply", "--reverse", "--wave-size=20")
    report = status(stack)
    assert (chains(report, "identity"), report["findings"]) == (roots, [])


@pytest.fixture
def cordoned(shop):
    cluster, _ = shop
    cluster.kubectl("cordon", "--selector=kubernetes.io/os=linux")
    yield shop
    cluster.kubectl("uncordon", "--selector=kubernetes.io/os=linux")
    cluster.wait_for_rollouts("shop")


def test_restart_starts_nothing_new_after_a_workload_does_not_become_healthy(cordoned):
    _, stack = cordoned
    skips = [f"--skip=shop/{name}" for name in ("daemonset/agent-0", "daemonset/agent-1")]
    stopped = stack.cli(
        "restart", "--all", "-n", "shop", *skips, "--wave-size=2", "--timeout=3s", "--json", check=False
    )
    report = json.loads(stopped.stdout)
    assert stopped.returncode == 1
    assert sorted(report["restarted"]) == ["shop/deployment/web-0", "shop/deployment/web-1"]
    assert "shop/deployment/web-0 (0 of 7 new pods are ready)" in str(report["findings"])


@pytest.mark.slow
def test_an_expired_root_is_replaced_though_it_is_protected(lab):
    cluster = lab.cluster(linkerd="simulated")
    stack = lab.stack(cluster, SETTINGS)
    began = time.monotonic()
    stack.preview()
    # Long enough for an install, at whatever speed this machine has now.
    dying = root(days=max(20, 5 * (time.monotonic() - began)) / 86400)
    stack.configure(SETTINGS | {"trust": signing(dying)["trust"]})
    stack.set_secret("trustKeys.mine", dying.key_pem, path=True)
    stack.up()
    time.sleep(max(0, (dying.certificate.not_valid_after_utc - datetime.now(UTC)).total_seconds() + 1))
    assert "[signer-expired]" in stack.cli("status", check=False).stdout

    stack.cli("rotate", "--apply", "--to=fresh")
    assert chains(status(stack), "identity") == (["fresh"], {"fresh"})
    assert "trustKeys" not in stack.file.read_text()
    assert "retired" in stack.file.read_text()


@pytest.mark.slow
def test_the_commit_of_a_finished_rotation_passes_its_pull_request(lab):
    cluster = lab.cluster()
    stack = lab.stack(cluster, {"ha": False, "protect": False, "cni": {"enabled": False}})
    stack.up()
    cluster.wait_for_mesh()
    (stack.dir / "before.yaml").write_text(stack.file.read_text())
    stack.cli("rotate", "--apply", "--to=next")
    (stack.dir / "preview.json").write_text(stack.preview("--json", "--expect-no-changes").stdout)
    assert "finished rotation" in stack.cli("diff", "before.yaml", "--preview=preview.json").stdout
