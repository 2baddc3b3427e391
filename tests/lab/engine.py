"""A cluster with nodes, a scheduler and controllers, in which charts come to life."""

import base64
import json
import sys
from pathlib import Path
from urllib.error import HTTPError

from tests.lab import crds, pki, traffic
from tests.lab.cluster import Cluster
from tests.lab.kubelet import images
from tests.lab.programs import CHECKOUT, charts

CONTROLLERS = (
    "cronjob,daemonset,deployment,disruption,endpoint,endpointslice,garbagecollector,job,namespace,"
    "replicaset,resourcequota,root-ca-cert-publisher,serviceaccount,statefulset,"
    "endpointslicemirroring,serviceaccount-token,clusterrole-aggregation,validatingadmissionpolicy-status-controller"
)
UNTHROTTLED = ("--kube-api-qps=500", "--kube-api-burst=1000", "--leader-elect=false")


class EngineCluster(Cluster):
    def boot_engine(self, nodes, cert_manager, real_images):
        self._real_images = real_images
        # Nodes never fail here, so nothing runs that would taint them or lift a taint.
        self.boot("kube-apiserver", "--disable-admission-plugins=TaintNodesByCondition")
        for number in range(1, nodes + 1):
            self.add_node(number)
        self._start_controllers()
        self._start_kubelets()
        if cert_manager:
            self.install_crds(crds.cert_manager())
            self._start_client("cert-manager-controller", *UNTHROTTLED)
        self.wait_for_path("/api/v1/namespaces/default/serviceaccounts/default")
        self.wait_until(self._nodes_have_joined, "the nodes")

    def add_node(self, number):
        name = f"node-{number}"
        labels = {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "topology.kubernetes.io/zone": f"zone-{number}",
        }
        node = {
            "metadata": {"name": name, "labels": labels},
            "spec": {"podCIDR": self.addresses.simulated_pods(number)},
            # The API server dials the host name, where one stand-in answers for every kubelet.
            "status": {
                "addresses": [
                    {"type": "InternalIP", "address": self.addresses.node(name)},
                    {"type": "Hostname", "address": "localhost"},
                ]
            },
        }
        self.api.call("POST", "/api/v1/nodes", node)

    def start_load_balancer(self):
        stand_in = [sys.executable, "-um", "tests.lab.load_balancer", self.kubeconfig, self.addresses.number]
        self.sandbox.daemon("load-balancer", *stand_in, cwd=CHECKOUT)

    def wait_for_rollouts(self, *namespaces, timeout=240):
        try:
            self.wait_until(lambda: all(map(self._is_rolled_out, namespaces)), "rollouts", timeout)
        except TimeoutError as error:
            for namespace in namespaces:
                error.add_note(self.kubectl("get", "pods,events", "-n", namespace).stdout[-6000:])
                for log in self._log_files(namespace):
                    error.add_note(f"{log.name}:\n{log.read_text()[-800:]}")
            raise

    def wait_for_mesh(self, namespace="linkerd"):
        self.wait_for_rollouts(namespace)
        if "linkerd/controller" in self._real_images:
            self.wait_until(self._injector_answers, "the proxy injector")
            self.wait_until(self._validator_answers, "the policy validator")

    def logs(self, namespace, pod_prefix="", container="*"):
        return "".join(log.read_text() for log in self._log_files(namespace, pod_prefix, container))

    def install_mesh(self, values=None, version="2.20"):
        """Linkerd from plain Helm, with a throwaway root."""
        root = pki.issue("root.linkerd.cluster.local")
        issuer = pki.issue("identity.linkerd.cluster.local", root)
        pems = {"tls.crt": issuer.certificate_pem, "tls.key": issuer.key_pem}
        self.create_namespace("linkerd", labels={"config.linkerd.io/admission-webhooks": "disabled"})
        secret = {
            "metadata": {"name": "linkerd-identity-issuer"},
            "data": {key: base64.b64encode(pem.encode()).decode() for key, pem in pems.items()},
        }
        self.api.call("POST", "/api/v1/namespaces/linkerd/secrets", secret)
        install = ["install", "--namespace=linkerd"]
        self.helm(*install, "linkerd-crds", charts(version) / "linkerd-crds")
        self.helm(
            *install,
            "linkerd-control-plane",
            charts(version) / "linkerd-control-plane",
            "--set=identity.issuer.scheme=kubernetes.io/tls",
            "--values=-",
            input=json.dumps({"identityTrustAnchorsPEM": root.certificate_pem.strip()} | (values or {})),
        )
        self.wait_for_mesh()

    def install_mesh_with_inline_issuer(self):
        """As Linkerd's guide to Helm does it, with the issuer's key in the values. Returns the root and the issuer."""
        root = pki.issue("root.linkerd.cluster.local")
        issuer = pki.issue("identity.linkerd.cluster.local", root)
        tls = {"crtPEM": issuer.certificate_pem, "keyPEM": issuer.key_pem}
        values = {"identityTrustAnchorsPEM": root.certificate_pem, "identity": {"issuer": {"tls": tls}}}
        install = ("install", "--namespace=linkerd", "--create-namespace")
        self.helm(*install, "crds", charts() / "linkerd-crds")
        self.helm(*install, "mesh", charts() / "linkerd-control-plane", "--values=-", input=json.dumps(values))
        self.wait_for_mesh()
        return root, issuer

    def answer(self, caller, url):
        folder = self.dir / "callers" / caller
        return self.wait_until(lambda: traffic.send(folder, url), f"a pod of {caller}", 60)

    def request(self, caller, url):
        return self.answer(caller, url).status

    def serve_outside(self, address, *ports):
        """Starts the application at an address that is no part of the cluster, and still inside the sandbox."""
        self.sandbox.run("ip", "address", "add", f"{address}/32", "dev", "lo")
        control = f"LAB_CONTROL_SOCKET={self.dir}/callers/outside/{address}"
        certificate = f"LAB_CERTIFICATE={self.dir}/server.crt:{self.dir}/server.key"
        self.sandbox.daemon(
            f"outside-{address}", "env", control, certificate, *images.RUN_APPLICATION, *map(str, ports)
        )

    def load(self, caller, url, interval=0.05):
        return traffic.Load(self.dir / "callers" / caller, url, interval)

    def _start_client(self, name, *flags):
        self.sandbox.daemon(name, name, f"--kubeconfig={self.kubeconfig}", *flags)

    def _start_controllers(self):
        self._start_client("kube-scheduler", "--secure-port=0", *UNTHROTTLED)
        self._start_client(
            "kube-controller-manager",
            "--secure-port=0",
            f"--controllers={CONTROLLERS}",
            f"--service-account-private-key-file={self.dir}/server.key",
            f"--root-ca-file={self.dir}/ca.crt",
            *UNTHROTTLED,
        )
        if images.PROXY in self._real_images:
            # Unmeshed callers need it to reach a Service. The zeros leave kernel settings alone.
            self._start_client(
                "kube-proxy",
                "--hostname-override=node-1",
                "--conntrack-max-per-core=0",
                "--conntrack-tcp-timeout-established=0",
                "--conntrack-tcp-timeout-close-wait=0",
                "--oom-score-adj=0",
            )

    def _start_kubelets(self):
        stages = Path(__file__).with_name("kwok.yaml").read_text()
        config = self.dir / "kwok.yaml"
        config.write_text(stages.replace("REAL_IMAGES", images.pod_pattern(self._real_images)))
        self._start_client("kwok", f"--config={config}", "--manage-all-nodes")
        if self._real_images:
            stand_in = [sys.executable, "-um", "tests.lab.kubelet", self.dir, self.addresses.number]
            self.sandbox.daemon("kubelet", *stand_in, *self._real_images, cwd=CHECKOUT)

    def _log_files(self, namespace, pod_prefix="", container="*"):
        return sorted(self.dir.glob(f"logs/{namespace}_{pod_prefix}*_{container}.log"))

    def _nodes_have_joined(self):
        nodes = self.api.call("GET", "/api/v1/nodes")["items"]
        return all(node["status"].get("phase") == "Running" for node in nodes)

    def _is_rolled_out(self, namespace):
        deployments = self.api.call("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments")
        if not all(map(_is_complete, deployments["items"])):
            return False
        pods = self.api.call("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]
        return not any("deletionTimestamp" in pod["metadata"] for pod in pods)

    def _injector_answers(self):
        pod = {
            "metadata": {"name": "lab-probe", "annotations": {"linkerd.io/inject": "enabled"}},
            "spec": {"containers": [{"name": "app", "image": "none"}]},
        }
        return '"linkerd-proxy"' in self._dry_run("/api/v1/namespaces/default/pods", pod)

    def _validator_answers(self):
        version = "policy.linkerd.io/v1alpha1"
        invalid = {
            "apiVersion": version,
            "kind": "NetworkAuthentication",
            "metadata": {"name": "lab-probe"},
            "spec": {"networks": [{"cidr": "10.0.0.0/24", "except": ["10.1.0.0/24"]}]},
        }
        path = f"/apis/{version}/namespaces/default/networkauthentications"
        return "denied the request" in self._dry_run(path, invalid)

    def _dry_run(self, path, body):
        try:
            return json.dumps(self.api.call("POST", f"{path}?dryRun=All", body))
        except HTTPError as refusal:
            return refusal.read().decode()


def _is_complete(deployment):
    status = deployment["status"]
    counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")}
    is_current = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return is_current and counts == {deployment["spec"]["replicas"]}
