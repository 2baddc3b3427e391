"""ClusterLink, under the real engine and on two API servers."""

import base64
import json

from tests.lab.programs import charts
from tests.support import root, signing

PROGRAM = """
import json, pathlib
import pulumi, pulumi_kubernetes as k8s
from components import ClusterLink, LinkerdMesh

meshes = []
for name, (kubeconfig, settings) in json.loads(pathlib.Path("meshes.json").read_text()).items():
    provider = k8s.Provider(name, kubeconfig=kubeconfig)
    meshes.append(LinkerdMesh(name, settings, pulumi.ResourceOptions(provider=provider)))
ClusterLink("link", *meshes)
"""


def mesh(cluster, name, other, shared, **more):
    multicluster = {"enabled": True, "name": name, "apiServer": cluster.server_for_pods, "links": [{"name": other}]}
    settings = {"version": "2.18", "ha": False, "protect": False, "helm": {"wait": False}, **shared}
    return str(cluster.kubeconfig), settings | {
        "charts": {"path": str(charts("2.18"))},
        "multicluster": multicluster | more,
    }


def test_one_update_links_two_meshes_and_destroy_removes_both(lab):
    west, east = lab.cluster_pair(linkerd="simulated")
    stack, shared = lab.stack(west, program=PROGRAM), signing(root())
    gateway = {"enabled": True, "serviceType": "NodePort", "addresses": ["nodes.east.invalid"]}
    meshes = {"west": mesh(west, "west", "east", shared), "east": mesh(east, "east", "west", shared, gateway=gateway)}
    (stack.dir / "meshes.json").write_text(json.dumps(meshes))
    stack.preview()
    stack.up()
    stack.preview("--expect-no-changes")

    secret = west.get("secret", "cluster-credentials-east", namespace="linkerd")
    (stack.dir / "theirs").write_bytes(base64.b64decode(secret["data"]["kubeconfig"]))
    for kind, answer in (("pods", "yes"), ("secrets", "no")):
        asked = west.kubectl("--kubeconfig", stack.dir / "theirs", "auth", "can-i", "list", kind, "-A", check=False)
        assert asked.stdout.strip() == answer

    ports = east.get("service", "linkerd-gateway", namespace="linkerd-multicluster")["spec"]["ports"]
    link = west.get("link", "east", namespace="linkerd-multicluster")["spec"]
    (probe,) = west.get("service", "probe-east", namespace="linkerd-multicluster")["spec"]["ports"]
    assert [link["gatewayPort"], link["probeSpec"]["port"]] == [str(each["nodePort"]) for each in ports]
    assert (link["gatewayAddress"], probe["port"]) == ("nodes.east.invalid", ports[1]["nodePort"])
    assert "selector" not in east.get("link", "west", namespace="linkerd-multicluster")["spec"]

    stack.destroy()
    assert [each.get("namespace", "linkerd-multicluster") for each in (west, east)] == [None, None]
