"""`restart` of 200 Deployments with uneven rollout times, beside the ideal schedule.

A watch times each rollout, from its patch until its controller reports it done. No schedule can beat the sum of those
times divided by the limit. Ours is the whole command, with its start and its last look at the cluster.
"""

import json
import random
import time
from threading import Thread
from typing import Any

from benchmarks.harness import Bench, Measure, cli_side
from tests.lab.commands import kill

WORKLOADS, LIMIT = 200, 10
SECONDS = {1: 30, 2: 25, 4: 20, 8: 15, 15: 10}
"""A pod's minReadySeconds, and the share of workloads that have it."""


def run(bench: Bench) -> None:
    cluster = bench.lab.cluster()
    stack = bench.lab.stack(cluster, {"ha": False})
    stack.up()
    cluster.wait_for_mesh()
    count = bench.size(WORKLOADS, quick=3)
    add_workloads(cluster, count)

    rollouts: dict[str, list[float]] = {}
    with cluster.start("kubectl", "get", "--raw", "/apis/apps/v1/namespaces/shop/deployments?watch=1") as watch:
        Thread(target=_time_rollouts, args=[watch.stdout, rollouts], daemon=True).start()
        try:
            side = cli_side(f"restart, {count} workloads", stack, "restart", "--all", f"--wave-size={LIMIT}")
            (ours,) = bench.measure(side, runs=1)
        finally:
            kill(watch)
    times = [ended - began for began, ended in rollouts.values()]
    assert len(times) == count
    waves = sum(max(times[start : start + LIMIT]) for start in range(0, count, LIMIT))
    ideal = sum(times) / LIMIT
    print(f"  rollouts took {min(times):.1f} to {max(times):.1f} s; ideal {ideal:.1f} s; in waves {waves:.1f} s")
    bench.ratio(ours, Measure("the ideal schedule", ideal, 0, 0), goal=1.15)


def add_workloads(cluster: Any, count: int) -> None:
    cluster.create_namespace("shop", annotations={"linkerd.io/inject": "enabled"})
    path = "/apis/apps/v1/namespaces/shop/deployments"
    waits = random.Random(1).choices(list(SECONDS), list(SECONDS.values()), k=count)
    for number, seconds in enumerate(waits):
        labels = {"app": f"app-{number:03}"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "none"}]}}
        spec = {"selector": {"matchLabels": labels}, "template": template, "minReadySeconds": seconds}
        cluster.api.call("POST", path, {"metadata": {"name": labels["app"]}, "spec": spec})
    cluster.wait_until(lambda: all(map(_is_done, cluster.api.call("GET", path)["items"])), "the first rollouts")


def _time_rollouts(events: Any, rollouts: dict[str, list[float]]) -> None:
    for deployment in (json.loads(line)["object"] for line in events):
        if deployment["metadata"]["generation"] > 1:
            times = rollouts.setdefault(deployment["metadata"]["name"], [time.monotonic()])
            if len(times) == 1 and _is_done(deployment):
                times.append(time.monotonic())


def _is_done(deployment: Any) -> bool:
    status = deployment["status"]
    counts = {status.get(key) for key in ("replicas", "updatedReplicas", "availableReplicas")}
    return status.get("observedGeneration") == deployment["metadata"]["generation"] and counts == {1}
