"""The real Pulumi CLI with a stand-in for Pulumi Cloud: its built-in secrets provider, and ESC environments."""

import json

from tests.lab.pulumi_cloud import pulumi_cloud
from tests.lab.traffic import application


def test_a_new_stack_adopts_and_restarts_in_the_cluster_of_its_environment(lab):
    cluster, laptop = lab.cluster(), lab.api_cluster(crds=False)
    cluster.reach(laptop)
    root, _ = cluster.install_mesh_with_inline_issuer()
    cluster.apply(*application(f"{cluster.create_namespace('shop')}/web"))
    cluster.wait_for_rollouts("shop")

    stack = lab.stack(cluster, name="prod")
    # The same context name in both, as kubeadm and k3s give every cluster.
    wrong = stack.dir / "laptop"
    wrong.write_text(laptop.kubeconfig.read_text().replace(laptop.context, cluster.context))
    temporary = stack.dir.parent / "tmp"
    temporary.mkdir()
    stack.env |= {"KUBECONFIG": str(wrong), "TMPDIR": str(temporary)}
    with pulumi_cloud(cluster, stack) as cloud:
        cloud.environments["infra/base"] = {"environmentVariables": {"KUBECONFIG": str(wrong)}}
        cloud.environments["infra/prod"] = {"files": {"KUBECONFIG": cluster.kubeconfig.read_text()}}
        stack.file.write_text(stack.file.read_text() + "environment: [infra/base, infra/prod]\n")
        stack.set_secret("linkerd:trustKeys.initial", root.key_pem, path=True)

        stack.cli("adopt", "--helm", "--yes", "-s", "prod")
        assert cloud.state["deployment"]["secrets_providers"]["type"] == "service"
        assert "ciphertext" in json.dumps(cloud.state) and "plaintext" not in json.dumps(cloud.state)
        assert "shop/deployment/web" in stack.cli("restart", "-s", "acme/linkerd/prod", "--all", "--dry-run").stdout
        assert not list(temporary.glob("linkerd-stack-*"))

        del cloud.environments["infra/prod"]["files"]
        for command in (["status"], ["restart", "--all"]):
            refused = stack.cli(*command, "-s", "prod", check=False)
            assert refused.returncode and "[wrong-cluster]" in refused.stdout + refused.stderr
