"""`discover` on a large cluster, on many proxies, and on large manifests."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import yaml

from benchmarks.harness import Bench, Side, cli_side
from tests.lab.traffic import application
from tests.manifests import account, grant, ref, server

PODS_A_WORKLOAD, REAL_PROXIES = 10, 4
KINDS = "namespaces,deployments,statefulsets,daemonsets,jobs,cronjobs,services,pods,servers,authorizationpolicies"


def run(bench: Bench) -> None:
    """The pods have no node, so no proxy runs. Without --no-traffic, `discover` does all the rest, and writes rules."""
    count, cluster = bench.size(500, quick=3), bench.lab.cluster()
    cluster.install_mesh()
    _add_workloads(cluster, "shop", count, lambda _: ({}, {"schedulerName": "none"}))
    stack = bench.lab.stack(cluster, {"ha": False})
    assert len(_rules(stack, "shop")) == count
    size = f"{count:,} workloads, {count * PODS_A_WORKLOAD:,} pods"
    *ours, theirs = bench.measure(
        cli_side(f"discover, {size}", stack, "discover"),
        cli_side("discover --no-traffic", stack, "discover", "--no-traffic"),
        Side("kubectl get as JSON", cluster.start, ["kubectl", "get", KINDS, "--all-namespaces", "--output=json"]),
    )
    for each in ours:
        bench.ratio(each, theirs, goal=0.5)
        bench.memory("its peak memory", each.peak_megabytes, goal=300)


def run_proxies(bench: Bench) -> None:
    """Each pod is read through a port-forward of its own. A few real proxies answer for them all, in turn."""
    small, cluster = bench.size(100, quick=10), bench.lab.cluster(linkerd="proxies")
    cluster.install_mesh()
    cluster.create_namespace("real")
    cluster.apply(*application("real/web", replicas=REAL_PROXIES), *application("real/caller"))
    cluster.wait_for_rollouts("real")
    real = json.loads(cluster.kubectl("get", "pods", "--namespace=real", "--selector=app=web", "--output=json").stdout)
    for pod in real["items"]:
        assert cluster.request("real/caller", f"http://{pod['status']['podIP']}:8080/") == 200

    def answered(number: int) -> tuple[Any, Any]:
        name = real["items"][number % REAL_PROXIES]["metadata"]["name"]
        return {"lab.invalid/answered-by": f"real/{name}"}, {"nodeName": "node-1"}

    stack, sides = bench.lab.stack(cluster, {"ha": False}), []
    for pods in (small, 10 * small):
        namespace, count = f"pods-{pods}", pods // PODS_A_WORKLOAD
        _add_workloads(cluster, namespace, count, answered)
        pending = ("get", "pods", f"--namespace={namespace}", "--field-selector=status.phase=Pending", "--output=name")
        cluster.wait_until(lambda pending=pending: not cluster.kubectl(*pending).stdout, "the pods")
        assert [rule["from"] for rule in _rules(stack, namespace)] == [[{"serviceAccount": "real/caller"}]] * count
        sides.append(cli_side(f"discover, {pods:,} proxies", stack, "discover", f"--namespace={namespace}"))
    few, many = bench.measure(*sides, runs=3)
    bench.ratio(many, few, goal=12)
    bench.memory("its peak memory", many.peak_megabytes, goal=300)


def _rules(stack: Any, namespace: str) -> list[Any]:
    found = json.loads(stack.cli("discover", f"--namespace={namespace}", "--json").stdout)["workloads"]
    return [rule for each in found for rule in each["traits"]["allow"]]


def _add_workloads(cluster: Any, namespace: str, count: int, more: Callable[[int], tuple[Any, Any]]) -> None:
    """The pods are copies of one that the real injector made. `more` gives a pod's own annotations and spec."""
    cluster.create_namespace(namespace, annotations={"linkerd.io/inject": "enabled"})
    home = f"/api/v1/namespaces/{namespace}"
    cluster.wait_for_path(f"{home}/serviceaccounts/default")
    plain = {"metadata": {"name": "model"}, "spec": {"containers": [{"name": "app", "image": "none"}]}}
    model = cluster.api.call("POST", f"{home}/pods?dryRun=All", plain)
    cluster.kubectl("label", "namespace", namespace, "config.linkerd.io/admission-webhooks=disabled")

    def add(number: int) -> None:
        name = f"app-{number}"
        _, deployment, service = application(f"{namespace}/{name}", replicas=0, meshed=None)
        made = cluster.api.call("POST", f"/apis/apps/v1/namespaces/{namespace}/deployments", deployment)
        cluster.api.call("POST", f"{home}/services", service)
        # A ReplicaSet would delete pods beyond its count, so the Deployment itself owns them.
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": made["metadata"]["uid"]}
        for pod in range(PODS_A_WORKLOAD):
            annotations, spec = more(pod)
            metadata = {
                "name": f"{name}-{pod}",
                "labels": model["metadata"]["labels"] | {"app": name},
                "annotations": model["metadata"]["annotations"] | annotations,
                "ownerReferences": [owner | {"controller": True}],
            }
            cluster.api.call("POST", f"{home}/pods", {"metadata": metadata, "spec": model["spec"] | spec})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(count)))
    cluster.kubectl("label", "namespace", namespace, "config.linkerd.io/admission-webhooks-")


def _manifests(count: int) -> list[Any]:
    """Each workload has a hand-written Server, which admits the next one."""
    return [
        each
        for i in range(count)
        for each in (
            *application(f"shop/app-{i}"),
            server(f"app-{i}"),
            grant(f"app-{i}", ref("Server", f"app-{i}-http"), account(f"app-{(i + 1) % count}")),
        )
    ]


def run_growth(bench: Bench) -> None:
    small, stack, sides = bench.size(100, quick=2), bench.lab.stack(None), []
    for count in (small, 10 * small):
        (stack.dir / f"{count}.yaml").write_text(yaml.safe_dump_all(_manifests(count)))
        sides.append(cli_side(f"discover --from, {count:,} workloads", stack, "discover", "--from", f"{count}.yaml"))
    few, many = bench.measure(*sides, runs=3)
    bench.ratio(many, few, goal=12)
