"""Usage: python -m tests.lab.kubelet CLUSTER_FOLDER CLUSTER_NUMBER IMAGE..."""

import os
import re
import sys
import threading
import time
import traceback
from pathlib import Path

from tests.lab.addresses import Addresses
from tests.lab.api import Api
from tests.lab.kubelet.dns import Dns
from tests.lab.kubelet.images import pod_pattern
from tests.lab.kubelet.mirror import Mirror
from tests.lab.kubelet.network import Network
from tests.lab.kubelet.pod import Pod
from tests.lab.kubelet.server import Server


class Node:
    """Stands for every node at once."""

    def __init__(self, folder, addresses, images):
        self.folder, self.addresses, self.images = folder, addresses, images
        self.api = Api(folder / "kubeconfig")
        self.secrets = Mirror(self.api, "/api/v1/secrets")
        self.config_maps = Mirror(self.api, "/api/v1/configmaps")
        self._changed = threading.Event()
        self._pods = Mirror(self.api, "/api/v1/pods", self._changed.set)
        self._pattern = re.compile(pod_pattern(images))
        self._running, self._host_networks = {}, {}

    def pod(self, namespace, name):
        """The pod of that name if it really runs, or the one that answers for it."""
        found = self._pods.get(namespace, name)
        if found and (other := found["metadata"].get("annotations", {}).get("lab.invalid/answered-by")):
            return self.pod(*other.split("/"))
        return found and self._running.get(found["metadata"]["uid"])

    def host_network(self, name):
        """The network that a node's `hostNetwork` pods share."""
        if name not in self._host_networks:
            self._host_networks[name] = Network(name, self.addresses.node(name), self.addresses.gateway)
            self._host_networks[name].create()
        return self._host_networks[name]

    def run(self):
        for mirror in (self.secrets, self.config_maps, self._pods):
            mirror.start()
        while self._changed.wait():
            self._changed.clear()
            self._reconcile()
            time.sleep(0.1)  # Takes a burst of changes in one pass.

    def _reconcile(self):
        wanted = {pod["metadata"]["uid"]: pod for pod in self._pods.all() if self._is_ours(pod)}
        for uid, pod in wanted.items():
            if uid not in self._running:
                self._running[uid] = Pod(self, pod)
                threading.Thread(target=self._running[uid].run).start()
            if "deletionTimestamp" in pod["metadata"]:
                self._running[uid].delete(pod["metadata"]["deletionGracePeriodSeconds"])
        for uid in self._running.keys() - wanted.keys():
            self._running.pop(uid).delete(0)

    def _is_ours(self, pod):
        images = (container["image"] for container in pod["spec"]["containers"])
        return "nodeName" in pod["spec"] and any(map(self._pattern.search, images))


def crash(failure):
    """A test that waits on the cluster notices that this process has gone, and shows why."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = crash
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    node = Node(Path(sys.argv[1]), Addresses(int(sys.argv[2])), sys.argv[3:])
    threading.Thread(target=Dns(node.api).serve, args=[node.addresses.gateway], daemon=True).start()
    threading.Thread(target=Server(node).serve, daemon=True).start()
    node.run()
