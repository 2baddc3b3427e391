"""Makes clusters and stacks, and removes them together."""

from contextlib import ExitStack

from tests.lab import crds as real_crds
from tests.lab.cluster import Cluster
from tests.lab.programs import require
from tests.lab.sandbox import Sandbox


class Lab(ExitStack):
    def api_cluster(self, *, crds=True, kubernetes=None):
        """An API server with no controllers. `kubernetes` picks `kube-apiserver-<version>`."""
        apiserver = f"kube-apiserver-{kubernetes}" if kubernetes else "kube-apiserver"
        require("api", "etcd", apiserver, "kubectl")
        manifests = [real_crds.linkerd(), real_crds.cert_manager()] if crds else []
        cluster = Cluster(self._sandbox("api"))
        # No controller makes service accounts here, so pods must not need one.
        cluster.boot(apiserver, "--disable-admission-plugins=ServiceAccount")
        for manifest in manifests:
            cluster.install_crds(manifest)
        return cluster

    def _sandbox(self, tier):
        sandbox = Sandbox(tier)
        self.callback(sandbox.close)
        return sandbox
