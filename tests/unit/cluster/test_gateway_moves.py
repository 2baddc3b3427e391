"""Which changes close the way by which linked clusters reach the gateway."""

import pytest

from linkerd_stack.cluster.live.gateway import gateway_move
from linkerd_stack.settings import MeshSettings

PORTS = [{"name": "mc-gateway", "port": 4143, "nodePort": 30001}, {"name": "mc-probe", "port": 4191, "nodePort": 30002}]
BALANCER, NODES = ({"type": each, "ports": PORTS} for each in ("LoadBalancer", "NodePort"))
LIMITED = BALANCER | {"loadBalancerSourceRanges": ["203.0.113.0/24"]}
ON_NODES = {"serviceType": "NodePort", "addresses": ["203.0.113.7"]}


@pytest.mark.parametrize(
    ("running", "gateway", "ports", "is_certain"),
    [
        (BALANCER, {}, {}, None),
        (BALANCER, {"nodePort": 30009, "addresses": ["gateway.example"]}, {}, None),
        (BALANCER, ON_NODES, {}, True),
        (BALANCER, {}, {"inbound": 4144}, True),
        (BALANCER, {}, {"admin": 4192}, True),
        (BALANCER, {"sourceRanges": ["203.0.113.0/24"]}, {}, False),
        (LIMITED, {"sourceRanges": ["203.0.113.0/24", "198.51.100.0/24"]}, {}, None),
        (LIMITED, {}, {}, None),
        (NODES, {}, {}, None),
        (NODES, ON_NODES | {"nodePort": 30001}, {}, None),
        (NODES, ON_NODES | {"probeNodePort": 30009}, {}, True),
        (NODES, ON_NODES | {"serviceType": "ClusterIP"}, {}, True),
    ],
)
def test_only_a_change_that_closes_the_old_way_is_a_move(running, gateway, ports, is_certain):
    own = {"enabled": True, "gateway": {"enabled": True} | gateway}
    move = gateway_move(running, MeshSettings.model_validate({"multicluster": own, "proxy": {"ports": ports}}))
    assert (move and move.is_certain) is is_certain
