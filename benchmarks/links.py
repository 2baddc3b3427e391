"""A no-change preview with five links, beside one with none."""

from benchmarks.harness import Bench, pulumi_side
from linkerd_stack.render.parts.multicluster import MulticlusterPart
from linkerd_stack.settings import MeshSettings
from tests.lab.programs import CHECKOUT
from tests.lab.stack import Stack

EXPORTING = 'import pulumi\npulumi.export("link-for-here", pulumi.Output.secret({!r}))\n'


def _settings(name: str, links: list[dict[str, str]]) -> dict[str, object]:
    multicluster = {"enabled": True, "name": name, "apiServer": "https://here.invalid", "links": links}
    return {"ha": False, "protect": False, "multicluster": multicluster}


def run(bench: Bench) -> None:
    """Each linked stack is real, with a key of its own, but offers the way into the measured cluster itself."""
    lab, names = bench.lab, [f"far-{number}" for number in range(bench.size(5, quick=1))]
    sides = []
    for label in ("no link", "links by stack reference", "links by secret setting"):
        cluster = lab.cluster(linkerd="simulated")
        stack = lab.stack(cluster, _settings("here", []))
        stack.up()
        links = []
        for name in names * (label != "no link"):
            part = MulticlusterPart(MeshSettings.model_validate(_settings(name, [{"name": "here"}])))
            authority = (cluster.dir / "ca.crt").read_text()
            offer = part.offer(part.own.links[0], cluster.server, authority, cluster.token, None).model_dump_json()
            if "secret" in label:
                stack.set_secret(f"linkerd:linkCredentials.{name}", offer, path=True)
            else:
                Stack(cluster.sandbox, stack.dir.parent, name, EXPORTING.format(offer)).up()
                stack.use_code(CHECKOUT)
            links.append({"name": name} | ({} if "secret" in label else {"stack": name}))
        stack.configure(_settings("here", links))
        stack.up()
        sides.append(pulumi_side(f"preview, {label}", stack, "preview", "--expect-no-changes"))
    alone, *others = bench.measure(*sides)
    for each in others:
        bench.ratio(each, alone, goal=1.3)
