"""The labels of the trait `export`, on a team's own Service."""

import pytest

from linkerd_stack.checks.review import review_settings
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.client.kubeconfig import ClusterConfig
from linkerd_stack.cluster.live.access import access_change
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.live.survey import DeclaredWorkloads, owner_of
from linkerd_stack.cluster.writes.workloads import reconcile
from tests.lab.traffic import application

FLAT = {"mirror.linkerd.io/exported": "remote-discovery"}


@pytest.fixture
def client(api_cluster):
    with Client(ClusterConfig(str(api_cluster.kubeconfig))) as client:
        yield client


def declared(namespace, **traits):
    workloads = [{"name": "web", "namespace": namespace, "traits": traits}] if traits else []
    settings = review_settings({"multicluster": {"enabled": True, "name": "west"}, "workloads": workloads}).settings
    return DeclaredWorkloads.of(owner_of(namespace), settings)


@pytest.mark.parametrize("teams", [{}, FLAT], ids=["no label", "the team's own label"])
def test_the_last_workload_takes_back_only_its_own_label(api_cluster, client, namespace, teams):
    *_, service = application(f"{namespace}/web")
    service["metadata"]["labels"] = original = {"app": "web"} | teams
    api_cluster.apply(service)

    def labels_after(workloads):
        reconcile(ClusterSnapshot(client), workloads.owner, workloads.desired, [])
        assert workloads.survey(ClusterSnapshot(client)).changes == []
        return api_cluster.get("service", "web", namespace=namespace)["metadata"]["labels"]

    assert labels_after(declared(namespace, export="flat")) == original | FLAT
    ended = access_change(ClusterSnapshot(client), None, declared(namespace)).update.exports
    assert [(each.service, each.before, each.after) for each in ended] == ([] if teams else [("web", {"flat"}, set())])
    assert labels_after(declared(namespace)) == original
