"""A real etcd and kube-apiserver in a sandbox, and the ways to talk to them."""

import base64
import json
import secrets
import socket

from tests.lab import commands, pki
from tests.lab.api import Api

SERVICE_RANGE = "10.96.0.0/16"


class Cluster:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.dir, self.addresses = sandbox.dir, sandbox.addresses
        self.run, self.start = sandbox.run, sandbox.start
        # The same port inside and outside, so that one kubeconfig serves in both places.
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        sandbox.serve(listener)
        self.server = f"https://127.0.0.1:{self.port}"
        self.server_for_pods = f"https://{self.addresses.gateway}:{self.port}"
        self.context = f"lab-{self.port}"
        self.token = secrets.token_hex(16)
        self.kubeconfig = self.dir / "kubeconfig"
        self._write_credentials()
        self.env = sandbox.env
        self.env["KUBECONFIG"] = str(self.kubeconfig)
        self.api = Api(self.kubeconfig)

    def boot(self, apiserver, *flags):
        etcd = ["etcd", "--data-dir=/run/etcd", "--listen-client-urls=http://127.0.0.1:2379"]
        self.sandbox.daemon("etcd", *etcd, "--advertise-client-urls=http://127.0.0.1:2379")
        self.sandbox.daemon(
            "kube-apiserver",
            apiserver,
            "--etcd-servers=http://127.0.0.1:2379",
            f"--secure-port={self.port}",
            f"--advertise-address={self.addresses.gateway}",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=server.key",
            "--service-account-signing-key-file=server.key",
            "--allow-privileged",
            # An older etcd cannot stream lists, and some clients then poll ever more slowly.
            "--feature-gates=WatchList=false",
            # Webhooks are dialled at their pods, since nothing answers at a Service's address.
            "--enable-aggregator-routing",
            *flags,
            cwd=self.dir,
        )
        self.wait_for_path("/readyz")
        self.wait_for_path("/api/v1/namespaces/default")

    def kubectl(self, *args, input=None, check=True):
        return self.run("kubectl", *args, input=input, check=check)

    def helm(self, *args, input=None, check=True):
        return self.run("helm", *args, input=input, check=check)

    def get(self, *args, namespace=None):
        """What `kubectl get` finds: an object, a list with `items`, or None."""
        scope = [f"--namespace={namespace}"] if namespace else []
        result = self.kubectl("get", *args, *scope, "--output=json", check=False)
        if "(NotFound)" in result.stderr:
            return None
        if result.returncode:
            raise commands.CommandError(result.returncode, args, result.stdout, result.stderr)
        return json.loads(result.stdout)

    def apply(self, *objects, manager="lab", check=True):
        """Server-side apply, in the order given."""
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        flags = ["--server-side", f"--field-manager={manager}", "--filename=-"]
        return self.kubectl("apply", *flags, input=manifest, check=check)

    def create_namespace(self, name=None, **metadata):
        name = name or f"test-{secrets.token_hex(4)}"
        self.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, **metadata}})
        return name

    def install_crds(self, manifest):
        self.kubectl("create", "--validate=false", "--filename=-", input=manifest)
        self.wait_until(self._crds_are_served, "the CRDs")

    def client(self, **options):
        from lightkube import Client, KubeConfig

        return Client(KubeConfig.from_file(self.kubeconfig), **options)

    def reach(self, other):
        """Lets programs in this cluster's sandbox use `other.kubeconfig` too."""
        other.sandbox.serve(self.sandbox.listen(other.port))

    def wait_until(self, condition, what="the condition", timeout=180):
        """Like `eventually`, but fails at once if a part of the cluster has stopped."""

        def holds():
            self.sandbox.check_daemons()
            return condition()

        return commands.eventually(holds, what, timeout)

    def wait_for_path(self, path):
        self.wait_until(lambda: self.api.answers(path), path)

    def _crds_are_served(self):
        crds = self.api.call("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
        return all(
            self.api.answers(f"/apis/{spec['group']}/{version['name']}/{spec['names']['plural']}")
            for spec in (crd["spec"] for crd in crds["items"])
            for version in spec["versions"]
            if version["storage"]
        )

    def _write_credentials(self):
        authority = pki.issue("lab")
        server = pki.issue("localhost", authority, addresses=["127.0.0.1", self.addresses.gateway])
        encoded = base64.b64encode(authority.certificate_pem.encode()).decode()
        name = self.context
        cluster = {"server": self.server, "certificate-authority-data": encoded}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": self.token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        self.kubeconfig.write_text(json.dumps(kubeconfig))
        self.kubeconfig.chmod(0o600)
        (self.dir / "ca.crt").write_text(authority.certificate_pem)
        (self.dir / "server.crt").write_text(server.certificate_pem)
        (self.dir / "server.key").write_text(server.key_pem)
        (self.dir / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
