"""A fleet of machines: adding, previewing and growing it beside OpenTofu, and a preview at ten times the size."""

from ipaddress import IPv4Address
from typing import Any

from benchmarks.harness import Bench, cli_side, pulumi_side, tofu_side

FLEET = 1_000
LARGE_FLEET = 10_000
MEMORY_GOAL_MEGABYTES = 400

MESH = {"ha": False, "protect": False}
GROUP = {
    "name": "fleet",
    "namespace": "default",
    "ports": [{"name": "http", "port": 8080}],
    "machinesFile": "fleet.yaml",
}
UP = ("up", "--yes", "--skip-preview")
APPLY = ("apply", "-auto-approve")


def declare(stack: Any, count: int) -> None:
    lines = (f"machine-{number}: {IPv4Address('10.200.0.1') + number}\n" for number in range(count))
    (stack.dir / "fleet.yaml").write_text("".join(lines))
    stack.configure(MESH | {"externalWorkloads": [GROUP] if count else []})


def run(bench: Bench) -> None:
    tofu, tofu_cluster = bench.peer()
    stack = bench.lab.stack(bench.lab.cluster(linkerd="simulated"), MESH)

    def compare_growth(what: str, start: int, end: int, goal: float) -> None:
        def ours() -> None:
            declare(stack, start)
            stack.up()
            declare(stack, end)

        def theirs() -> None:
            tofu.configure(machines=start)
            tofu.apply()
            tofu.configure(machines=end)

        up, apply = bench.measure(
            pulumi_side(f"pulumi up, {what}", stack, *UP, before=ours),
            tofu_side(f"tofu apply, {what}", tofu, tofu_cluster, *APPLY, before=theirs),
            runs=3,
        )
        bench.ratio(up, apply, goal=goal)

    compare_growth(f"add {FLEET:,} machines", 0, FLEET, goal=0.5)
    refresh, plan = bench.measure(
        pulumi_side(f"pulumi preview --refresh, {FLEET:,}", stack, "preview", "--refresh", "--expect-no-changes"),
        tofu_side(f"tofu plan, {FLEET:,}", tofu, tofu_cluster, "plan"),
    )
    bench.ratio(refresh, plan, goal=0.35)
    compare_growth(f"add one to {FLEET:,}", FLEET, FLEET + 1, goal=0.35)

    large = bench.lab.stack(bench.lab.cluster(linkerd="simulated"), MESH)
    large.up()
    declare(large, LARGE_FLEET)
    (filling,) = bench.measure(pulumi_side(f"pulumi up, add {LARGE_FLEET:,} machines", large, *UP), runs=1)
    small_preview, *at_size = bench.measure(
        pulumi_side(f"pulumi preview, {FLEET:,}", stack, "preview", "--expect-no-changes"),
        pulumi_side(f"pulumi preview, {LARGE_FLEET:,}", large, "preview", "--expect-no-changes"),
        pulumi_side(f"pulumi preview --refresh, {LARGE_FLEET:,}", large, "preview", "--refresh", "--expect-no-changes"),
        cli_side(f"check, {LARGE_FLEET:,}", large, "check"),
        runs=3,
    )
    bench.ratio(at_size[0], small_preview, goal=2)
    peak = max(each.peak_megabytes for each in (filling, *at_size))
    verdict = "met" if peak < MEMORY_GOAL_MEGABYTES else "MISSED"
    print(f"= largest process, {LARGE_FLEET:,}: {peak:.0f} MB (goal {MEMORY_GOAL_MEGABYTES}: {verdict})")
