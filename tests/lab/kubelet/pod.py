"""One pod's life, from its network to its removal from the API."""

import os
import shutil
import time
from contextlib import suppress
from threading import Event
from urllib.error import HTTPError
from urllib.parse import urlsplit

from tests.lab.kubelet.container import Container, now
from tests.lab.kubelet.inputs import Inputs, NotYetError
from tests.lab.kubelet.network import Network
from tests.lab.kubelet.redirection import Redirection

BUSY_SECONDS, SETTLED_SECONDS = 0.25, 1


class Pod:
    def __init__(self, node, pod):
        self.node, self.spec, self._metadata = node, pod["spec"], pod["metadata"]
        self.namespace, self.name = self._metadata["namespace"], self._metadata["name"]
        self.folder = node.folder / "pods" / self._metadata["uid"]
        self._on_host = self.spec.get("hostNetwork")
        self.network = node.host_network(self.spec["nodeName"]) if self._on_host else Network.for_a_pod(node.addresses)
        self.redirection = None
        self.inputs = Inputs(node, pod, self.network.address, self.folder / "volumes")
        caller = self._metadata.get("labels", {}).get("app", self.name)
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOSTNAME": self.name,
            "KUBERNETES_SERVICE_HOST": node.addresses.gateway,
            "KUBERNETES_SERVICE_PORT": str(urlsplit(node.api.server).port),
            "LAB_CONTROL_SOCKET": f"{node.folder}/callers/{self.namespace}/{caller}/{self.folder.name[:8]}",
        }
        self._init = [Container(self, each, True) for each in self.spec.get("initContainers", [])]
        self._main = [Container(self, each, False) for each in self.spec["containers"]]
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self._deleted = Event()
        self._grace_seconds = self._reported = None
        self._start_time = now()

    def log_file(self, container):
        return self.node.folder / "logs" / f"{self.namespace}_{self.name}_{container}.log"

    def delete(self, grace_seconds):
        self._grace_seconds = grace_seconds
        self._deleted.set()

    def run(self):
        if not self._on_host:
            self.network.create()
        if any(container.is_proxy for container in self._init + self._main):
            self.redirection = Redirection.of({"metadata": self._metadata, "spec": self.spec}, self.node)
            self.network.redirect(self.redirection.nat_rules(self.network.gateway))
        while not self._deleted.is_set():
            self._step()
            self._report()
            self._deleted.wait(SETTLED_SECONDS if self._is_settled() else BUSY_SECONDS)
        self._stop()

    def _is_settled(self):
        return all(each.ready or each.finished_at for each in self._init + self._main)

    def _step(self):
        # Tokens and Secrets may not be there yet, or may go with their namespace.
        with suppress(NotYetError, HTTPError):
            self.inputs.write_volumes()
            held_up = False
            for container in self._init + self._main:
                if container.started_at or not held_up:
                    container.step()
                held_up = held_up or container.holds_up_the_rest

    def _report(self):
        finished = all(container.finished_at for container in self._main)
        running = any(container.started_at for container in self._main) or self._has_run()
        ready = str(all(container.ready for container in self._init + self._main))
        status = {
            "phase": "Succeeded" if finished else "Running" if running else "Pending",
            "podIP": self.network.address,
            "podIPs": [{"ip": self.network.address}],
            "hostIP": self.node.addresses.node(self.spec["nodeName"]),
            "startTime": self._start_time,
            "initContainerStatuses": [container.status() for container in self._init],
            "containerStatuses": [container.status() for container in self._main],
        }
        if status == self._reported:
            return
        conditions = [
            {"type": name, "status": value, "lastTransitionTime": now()}
            for name, value in {"PodScheduled": "True", "ContainersReady": ready, "Ready": ready}.items()
        ]
        patch = {"metadata": {"uid": self._metadata["uid"]}, "status": status | {"conditions": conditions}}
        try:
            self.node.api.call("PATCH", f"{self._path}/status", patch)
            self._reported = status
        except HTTPError as error:
            print(f"status of {self._path}: {error.read()}")

    def _has_run(self):
        return bool(self._reported) and self._reported["phase"] != "Pending"

    def _stop(self):
        deadline = time.monotonic() + self._grace_seconds
        for containers in (self._main, self._init):
            for container in containers:
                container.terminate()
            for container in containers:
                container.wait(deadline)
        if not self._on_host:
            self.network.remove()
        shutil.rmtree(self.folder, ignore_errors=True)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self._metadata["uid"]}}
        with suppress(HTTPError):
            self.node.api.call("DELETE", self._path, options)
