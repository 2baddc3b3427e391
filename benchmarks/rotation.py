"""`rotate --apply` in a cluster that is linked to another, beside the same cluster before it was linked.

Both clusters have the same Deployments, with the uneven rollout times of the `restart` benchmark. Helm waits for pods.
"""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Bench, cli_side
from benchmarks.restart import add_workloads

WORKLOADS = 30


def run(bench: Bench) -> None:
    clusters = bench.lab.cluster_pair()
    settings = {"ha": False, "helm": {"wait": True}, "multicluster": {"enabled": False, "links": []}}
    stacks = bench.lab.linked_stacks(*clusters, settings, settings)
    count, west = bench.size(WORKLOADS, quick=1), stacks[0]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda stack: stack.up(), stacks))
        list(threads.map(lambda cluster: add_workloads(cluster, count), clusters))

    rotate = "rotate", "--stack=west", "--apply"
    (alone,) = bench.measure(cli_side(f"rotate, one cluster of {count} workloads", west, *rotate, "--to=one"), runs=1)
    west.cli("link", "--stack=west", "--to=east", "--apply", f"--wave-size={count}")
    (linked,) = bench.measure(cli_side("rotate, two such clusters", west, *rotate, "--to=two"), runs=1)
    bench.ratio(linked, alone, goal=1.3)
