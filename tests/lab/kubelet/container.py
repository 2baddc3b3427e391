"""One container as a process: starting, probing and restarting it."""

import http.client
import os
import subprocess
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from tests.lab import pki
from tests.lab.kubelet import images
from tests.lab.kubelet.inputs import expand
from tests.lab.kubelet.redirection import EXEMPT_GROUP

# Volumes are links in a folder that is bound over /run, so only mounts under it are honoured.
MOUNT_THEN_RUN = """
mount --bind "$1/resolv.conf" /etc/resolv.conf 2> /dev/null
mount --bind "$1" /run && shift && exec "$@"
"""
PROBE_SECONDS = 5
# Far longer than a kubelet waits: on a busy machine, a slow answer must not take a pod out of its Service.
PROBE_TIMEOUT_SECONDS = 10
LONGEST_BACKOFF_SECONDS = 10


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Container:
    def __init__(self, pod, spec, is_init):
        self.spec, self.is_init, self._pod = spec, is_init, pod
        self.is_sidecar = is_init and spec.get("restartPolicy") == "Always"
        self._entrypoint = images.entrypoint(spec, pod.node.images)
        self.is_proxy = bool(self._entrypoint) and images.image_of(spec) == images.PROXY
        self._runs_once = not self.is_sidecar and (is_init or pod.spec["restartPolicy"] != "Always")
        self.ready = False
        self.started_at = self.finished_at = self._process = None
        self._restarts = self._failed_probes = self._next_start = self._next_probe = 0

    @property
    def holds_up_the_rest(self):
        """A startup probe or a postStart hook keeps later containers waiting for the proxy."""
        awaited = self.is_sidecar or "postStart" in self.spec.get("lifecycle", {})
        return awaited and not self.ready

    def step(self):
        if not self.started_at:
            if time.monotonic() >= self._next_start:
                self._start()
        elif not self.finished_at and self._exit_code() is None:
            self._probe()
        elif self._runs_once and self._exit_code() == 0:
            self.finished_at, self.ready = self.finished_at or now(), self.is_init
        else:
            self._restarts += 1
            self._next_start = time.monotonic() + min(self._restarts, LONGEST_BACKOFF_SECONDS)
            self.started_at, self.ready = None, False

    def terminate(self):
        if self._process:
            self._process.terminate()

    def wait(self, deadline):
        if self._process:
            try:
                self._process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()

    def status(self):
        if self.finished_at:
            times = {"startedAt": self.started_at, "finishedAt": self.finished_at}
            state = {"terminated": {"exitCode": 0, "reason": "Completed", **times}}
        elif self.started_at:
            state = {"running": {"startedAt": self.started_at}}
        else:
            reason = "CrashLoopBackOff" if self._restarts else "ContainerCreating"
            state = {"waiting": {"reason": reason}}
        return {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "ready": self.ready,
            "started": "running" in state,
            "restartCount": self._restarts,
            "state": state,
        }

    def _exit_code(self):
        if self._process:
            return self._process.poll()
        return 0 if self._runs_once else None

    def _start(self):
        if self._entrypoint:
            self._process = self._spawn()
        self.started_at = now()

    def _spawn(self):
        pod = self._pod
        environment = pod.environment | pod.inputs.environment(self.spec)
        run_folder = self._make_run_folder()
        if self.is_proxy:
            _write_identity(run_folder, environment)
        mount = ["unshare", "--mount", "sh", "-c", MOUNT_THEN_RUN, "sh", run_folder]
        arguments = [expand(argument, environment) for argument in self.spec.get("args", [])]
        security_context = pod.spec.get("securityContext", {}) | self.spec.get("securityContext", {})
        is_exempt = pod.redirection and pod.redirection.exempts(security_context)
        with pod.log_file(self.spec["name"]).open("a") as log:
            return subprocess.Popen(
                [*pod.network.enter, *mount, *self._entrypoint, *arguments],
                env=environment,
                stdout=log,
                stderr=log,
                group=EXEMPT_GROUP if is_exempt else None,
            )

    def _make_run_folder(self):
        folder = self._pod.folder / "run" / self.spec["name"]
        if folder.exists():
            return folder
        folder.mkdir(parents=True)
        for mount in self.spec.get("volumeMounts", []):
            if link := _under(folder, mount["mountPath"]):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self._pod.inputs.volume(mount["name"]))
        search = f"{self._pod.namespace}.svc.cluster.local svc.cluster.local cluster.local"
        # Where /etc/resolv.conf is a link into /run, the file has to be at its target.
        linked = _under(folder, os.path.realpath("/etc/resolv.conf"))
        for file in filter(None, [folder / "resolv.conf", linked]):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"nameserver {self._pod.network.gateway}\nsearch {search}\noptions ndots:5\n")
        return folder

    def _probe(self):
        if self.ready and time.monotonic() < self._next_probe:
            return
        self._next_probe = time.monotonic() + PROBE_SECONDS
        probe = self.spec.get("readinessProbe", {})
        if not self._process or self._passes(probe):
            self.ready, self._failed_probes = True, 0
        else:
            self._failed_probes += 1
            self.ready = self.ready and self._failed_probes < probe["failureThreshold"]

    def _passes(self, probe):
        if "grpc" in probe:
            return self._is_serving(probe["grpc"]["port"])
        return "httpGet" not in probe or self._answers(probe["httpGet"])

    def _is_serving(self, port):
        import grpc

        with grpc.insecure_channel(f"{self._pod.network.address}:{port}") as channel, suppress(grpc.RpcError):
            return bool(channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PROBE_TIMEOUT_SECONDS))
        return False

    def _answers(self, request):
        named = {port.get("name"): port["containerPort"] for port in self.spec.get("ports", [])}
        port = named.get(request["port"], request["port"])
        try:
            with closing(http.client.HTTPConnection(self._pod.network.address, port, PROBE_TIMEOUT_SECONDS)) as probe:
                probe.request("GET", request["path"])
                return probe.getresponse().status < http.client.BAD_REQUEST
        except (OSError, http.client.HTTPException):
            return False


def _under(run_folder, path):
    """Where a container's path lies in its run folder, or None if it is not under /run."""
    path = Path(path.removeprefix("/var"))
    return run_folder / path.relative_to("/run") if path.is_relative_to("/run") else None


def _write_identity(run_folder, environment):
    """The proxy's image does this before it starts the proxy."""
    folder = _under(run_folder, environment["LINKERD2_PROXY_IDENTITY_DIR"])
    key, request = pki.key_and_request(environment["LINKERD2_PROXY_IDENTITY_LOCAL_NAME"])
    (folder / "key.p8").write_bytes(key)
    (folder / "csr.der").write_bytes(request)
