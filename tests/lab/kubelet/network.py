"""The network namespace of a pod or a node, joined to the sandbox's."""

import ctypes
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from tests.lab import commands

CLONE_NEWNET = 0x40000000

_pod_numbers = count(1)


class Network:
    def __init__(self, name, address, gateway):
        self.name, self.address, self.gateway = name, address, gateway
        self._file = Path("/run/netns", name)
        self.enter = ["nsenter", f"--net={self._file}"]

    @classmethod
    def for_a_pod(cls, addresses):
        number = next(_pod_numbers)
        return cls(f"pod{number}", addresses.pod(number), addresses.gateway)

    def create(self):
        outside = f"""
            netns add {self.name}
            link add {self.name} type veth peer name eth0 netns {self.name}
            link set {self.name} up
            route add {self.address} dev {self.name} src {self.gateway}"""
        inside = f"""
            link set lo up
            link set eth0 up
            address add {self.address}/32 dev eth0
            route add default via {self.gateway} dev eth0 onlink"""
        commands.run(["ip", "-batch", "-"], input=outside.strip())
        commands.run([*self.enter, "ip", "-batch", "-"], input=inside.strip())

    def redirect(self, nat_rules):
        table = "".join(f"-A {rule}\n" for rule in nat_rules)
        commands.run([*self.enter, "iptables-restore"], input=f"*nat\n{table}COMMIT\n")

    def connect(self, port):
        """A connection to 127.0.0.1 inside. Only the thread that makes it enters the namespace."""

        def from_inside():
            with self._file.open() as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), f"cannot enter {self._file}")
            return socket.create_connection(("127.0.0.1", port))

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(from_inside).result()

    def remove(self):
        commands.run(["ip", "-batch", "-"], input=f"link del {self.name}\nnetns del {self.name}")
