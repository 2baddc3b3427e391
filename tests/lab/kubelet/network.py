"""A pod's network namespace, joined to the sandbox's, and the redirection into its proxy."""

from ipaddress import ip_address
from itertools import count

from tests.lab import commands
from tests.lab.sandbox import GATEWAY

# The proxy's own traffic is told apart by its group, so that it can still read root's files.
PROXY_GROUP = 2102

_numbers = count(1)


class PodNetwork:
    def __init__(self):
        number = next(_numbers)
        self.name = f"pod{number}"
        self.address = str(ip_address(GATEWAY) + number)
        self.enter = ["nsenter", f"--net=/run/netns/{self.name}"]

    def create(self):
        outside = f"""
            netns add {self.name}
            link add {self.name} type veth peer name eth0 netns {self.name}
            link set {self.name} up
            route add {self.address} dev {self.name} src {GATEWAY}"""
        inside = f"""
            link set lo up
            link set eth0 up
            address add {self.address}/32 dev eth0
            route add default via {GATEWAY} dev eth0 onlink"""
        commands.run(["ip", "-batch", "-"], input=outside.strip())
        commands.run([*self.enter, "ip", "-batch", "-"], input=inside.strip())

    def redirect_to_proxy(self, annotations):
        def skipped(direction):
            ports = annotations.get(f"config.linkerd.io/skip-{direction}-ports", "")
            return ports.replace("-", ":").replace(",", " ").split()

        rules = [
            *(f"PREROUTING -p tcp --dport {p} -j RETURN" for p in [4190, 4191, *skipped("inbound")]),
            "PREROUTING -p tcp -j REDIRECT --to-ports 4143",
            f"OUTPUT -m owner --gid-owner {PROXY_GROUP} -j RETURN",
            "OUTPUT -o lo -j RETURN",
            f"OUTPUT -d {GATEWAY} -j RETURN",
            *(f"OUTPUT -p tcp --dport {port} -j RETURN" for port in skipped("outbound")),
            "OUTPUT -p tcp -j REDIRECT --to-ports 4140",
        ]
        table = "".join(f"-A {rule}\n" for rule in rules)
        commands.run([*self.enter, "iptables-restore"], input=f"*nat\n{table}COMMIT\n")

    def remove(self):
        commands.run(["ip", "-batch", "-"], input=f"link del {self.name}\nnetns del {self.name}")
