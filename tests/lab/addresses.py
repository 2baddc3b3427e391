"""The addresses of a lab cluster. Those of clusters with different numbers do not overlap."""

from dataclasses import dataclass
from ipaddress import ip_address


@dataclass(frozen=True)
class Addresses:
    number: int = 0

    @property
    def gateway(self):
        """The sandbox's own address, where pods find the API server and DNS."""
        return self.pod(0)

    @property
    def pods(self):
        return f"{self._nth(0)}/16"

    @property
    def all(self):
        """Pods that really run, nodes and load balancers."""
        return f"{self._nth(0)}/15"

    def pod(self, number):
        return self._nth(1 + number)

    def node(self, name):
        return self._nth(2**16 + int(name.removeprefix("node-")))

    def load_balancer(self, number):
        return self._nth(2**16 + 2**15 + number)

    def simulated_pods(self, node_number):
        return f"10.{100 + 100 * self.number + node_number}.0.0/16"

    def _nth(self, offset):
        return str(ip_address("10.42.0.0") + self.number * 2**17 + offset)
