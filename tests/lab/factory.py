"""Makes clusters and stacks, and removes them together."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.lab import crds as real_crds
from tests.lab.cluster import Cluster
from tests.lab.engine import EngineCluster
from tests.lab.kubelet import images
from tests.lab.programs import MissingError, require
from tests.lab.sandbox import Sandbox
from tests.lab.stack import PLUGINS, Stack
from tests.lab.tofu import Tofu

KUBERNETES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
LINKERD_IMAGES = {
    "simulated": [],
    "controllers": [*images.CONTROLLERS],
    "proxies": [*images.CONTROLLERS, images.PROXY, images.APPLICATION, images.PAUSE],
}


class Lab(ExitStack):
    def api_cluster(self, *, crds=True, kubernetes=None, flags=(), tokens=None):
        """An API server with no controllers. `kubernetes` picks `kube-apiserver-<version>`."""
        apiserver = f"kube-apiserver-{kubernetes}" if kubernetes else "kube-apiserver"
        require("api", "etcd", apiserver, "kubectl")
        manifests = [real_crds.linkerd(), real_crds.cert_manager()] if crds else []
        cluster = Cluster(self._sandbox("api"))
        with (cluster.dir / "tokens.csv").open("a") as file:
            file.writelines(f"{token},{user},{user},system:masters\n" for token, user in (tokens or {}).items())
        # No controller makes service accounts here, so pods must not need one.
        cluster.boot(apiserver, "--disable-admission-plugins=ServiceAccount", *flags)
        for manifest in manifests:
            cluster.install_crds(manifest)
        return cluster

    def cluster(self, *, nodes=1, cert_manager=True, linkerd="controllers", number=0):
        """A cluster with nodes, with cert-manager running or else ready for its chart."""
        real_images = LINKERD_IMAGES[linkerd] + ([] if cert_manager else [*images.CERT_MANAGER])
        needed = [images.PROGRAMS[image] for image in real_images if image in images.PROGRAMS]
        needed += ["cert-manager-controller"] if cert_manager else []
        needed += ["kube-proxy", "iptables-restore"] if linkerd == "proxies" else []
        require("engine", *KUBERNETES, "helm", "kwok", *needed)
        if linkerd == "proxies" and os.geteuid() != 0:
            raise MissingError("engine", "root for real proxies")
        cluster = EngineCluster(self._sandbox("engine", number))
        cluster.boot_engine(nodes, cert_manager, real_images)
        return cluster

    def cluster_pair(self, **options):
        """Two clusters with load balancers, which reach each other and nothing else. The options are `cluster`'s."""
        if os.geteuid() != 0:
            raise MissingError("engine", "root for two clusters")
        with ThreadPoolExecutor() as threads:
            west, east = threads.map(lambda number: self.cluster(number=number, **options), (0, 1))
        west.sandbox.join(east.sandbox)
        for near, far in ((west, east), (east, west)):
            near.reach(far)
            near.start_load_balancer()
        return west, east

    def linked_stacks(self, west, east, west_settings=None, east_settings=None):
        """The stacks `west` and `east` of one project, for a pair of clusters. Each lists the other as a link."""
        require("engine", "pulumi", *PLUGINS)
        folder, stacks = _folder_in(west.sandbox), []
        for name, cluster, settings, other_name, other in (
            ("west", west, west_settings, "east", east),
            ("east", east, east_settings, "west", west),
        ):
            stack = Stack(cluster.sandbox, folder, name, None)
            stack.env["KUBECONFIG"] = f"{cluster.kubeconfig}{os.pathsep}{other.kubeconfig}"
            stack.defaults = {
                "kubernetes:context": cluster.context,
                "linkerd:multicluster": {
                    "enabled": True,
                    "name": name,
                    "apiServer": cluster.server_for_pods,
                    "podNetworks": [cluster.addresses.pods],
                    "links": [{"name": other_name, "stack": other_name}],
                },
            }
            stack.configure(settings or {})
            stacks.append(stack)
        return tuple(stacks)

    def stack(self, cluster, settings=None, *, name="test", program=None):
        """A Pulumi stack. With no cluster, it runs in an empty sandbox."""
        require("engine", "pulumi", *PLUGINS)
        sandbox = cluster.sandbox if cluster else self._sandbox("engine")
        stack = Stack(sandbox, _folder_in(sandbox), name, program)
        stack.configure(settings or {})
        return stack

    def tofu(self, cluster, folder, **variables):
        require("engine", "tofu")
        return Tofu(cluster, folder, _folder_in(cluster.sandbox), variables)

    def _sandbox(self, tier, number=0):
        sandbox = Sandbox(tier, number)
        self.callback(sandbox.close)
        return sandbox


def _folder_in(sandbox):
    return Path(tempfile.mkdtemp(dir=sandbox.dir))
