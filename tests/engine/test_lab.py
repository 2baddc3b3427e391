"""The lab does what the other tests rely on."""

import signal
import subprocess
import sys
from pathlib import Path

from lightkube.resources.core_v1 import Namespace

from tests.lab.commands import eventually
from tests.lab.programs import CHECKOUT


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
    return subprocess.run(["sh", "-c", "cat /proc/*/cmdline"], capture_output=True).stdout.decode(
        errors="replace"
    )
