"""`status`, `restart` and `rotate` on a mesh whose settings, and whose provider, are in code."""

import json

from tests.lab.programs import charts
from tests.lab.traffic import application

PROGRAM = """
import pulumi
import pulumi_kubernetes as k8s
from linkerd_stack.components import LinkerdMesh

cluster = k8s.Provider("cluster", context={context!r}, cluster_identifier="lab")
LinkerdMesh("mesh", {settings!r}, pulumi.ResourceOptions(provider=cluster))
"""
SETTINGS = {
    "ha": False,
    "trustDomain": "mesh.example",
    "controlPlane": {"namespace": "mesh"},
    "trust": {"roots": [{"name": "first"}]},
    "namespaces": {"shop": {"inject": True}},
}
BOTH = [{"name": "first"}, {"name": "next"}]
EDITS = {
    "Add the root `next`": {"roots": BOTH, "signer": "first"},
    "Make `next` the signer": {"roots": BOTH, "signer": "next"},
    "Remove `first`": {"roots": BOTH[1:], "signer": "next"},
}


def test_the_commands_follow_the_code_through_a_rotation(lab):
    cluster = lab.cluster()
    cluster.create_namespace("shop")
    cluster.apply(*application("shop/web", meshed=None))
    cluster.wait_for_rollouts("shop")
    stack = lab.stack(cluster)

    def write(**more):
        settings = SETTINGS | {"charts": {"path": str(charts("2.20"))}} | more
        (stack.dir / "__main__.py").write_text(PROGRAM.format(context=cluster.context, settings=settings))

    def run(*arguments):
        return json.loads(stack.cli(*arguments, "--json", check=False).stdout)

    write()
    stack.up()
    assert "missing-proxy" in stack.cli("status", check=False).stdout
    assert run("restart") == {"findings": [], "restarted": ["shop/deployment/web"]}
    assert run("status")["findings"] == []

    before = stack.file.read_bytes()
    for flags in ((), ("--apply",)):
        assert [each["code"] for each in run("rotate", "--to=next", *flags)["findings"]] == ["settings-in-code"]
    taken = []
    while steps := run("rotate", "--to=next", "--dry-run")["steps"]:
        assert steps[0] not in taken
        taken.append(steps[0])
        if "`pulumi up`" in steps[0]:
            stack.up()
        elif "`linkerd-stack restart`" in steps[0]:
            stack.cli("restart")
        else:
            write(trust=next(trust for words, trust in EDITS.items() if steps[0].startswith(words)))
    assert len(taken) == 9 and stack.file.read_bytes() == before
    assert run("status")["findings"] == []
