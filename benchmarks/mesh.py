"""The plain mesh: a preview beside the floor, and everything else beside OpenTofu."""

from benchmarks.floor import floor_program
from benchmarks.harness import Bench, cli_side, pulumi_side, tofu_side
from linkerd_stack.testing import run_stack
from tests.lab.programs import CHECKOUT, charts

SETTINGS = {"ha": False, "protect": False}


def run(bench: Bench) -> None:
    lab = bench.lab
    tofu, tofu_cluster = bench.peer()
    stack = lab.stack(lab.cluster(linkerd="simulated"), SETTINGS)
    stack.up()
    config = {
        "linkerd:certManager": {},
        "linkerd:charts": {"path": str(charts("2.20"))},
        "linkerd:helm": {"wait": False},
    }
    floor = lab.stack(
        lab.cluster(linkerd="simulated"), program=floor_program(run_stack("dev", CHECKOUT, config=config))
    )
    floor.up()

    preview, bare, plan, check, offline = bench.measure(
        pulumi_side("pulumi preview, no change", stack, "preview", "--expect-no-changes"),
        pulumi_side("the floor's preview", floor, "preview"),
        tofu_side("tofu plan", tofu, tofu_cluster, "plan"),
        cli_side("check", stack, "check"),
        cli_side("plan", stack, "plan"),
    )
    bench.ratio(preview, bare, goal=1.15)
    bench.ratio(check, plan, goal=0.3)
    bench.ratio(offline, plan)
    bench.ratio(preview, plan)

    up, bare_up, apply = bench.measure(
        pulumi_side("pulumi up, no change", stack, "up", "--yes", "--skip-preview"),
        pulumi_side("the floor's up", floor, "up", "--yes", "--skip-preview"),
        tofu_side("tofu apply, no change", tofu, tofu_cluster, "apply", "-auto-approve"),
    )
    bench.ratio(up, bare_up, goal=1.15)
    bench.ratio(up, apply)
