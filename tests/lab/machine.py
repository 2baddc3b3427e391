"""Machines beside a cluster with real proxies. Each has its own network, /etc, /var, /run and /tmp."""

import shlex
import sys
from pathlib import Path

from tests.lab import systemd
from tests.lab.kubelet.images import RUN_APPLICATION
from tests.lab.programs import CHECKOUT, require

# /tmp comes last, because the machine's folder is in it.
OWN_PLACES = "etc var run usr/local/bin tmp"
MOUNT_THEN_RUN = """
for place in $2; do mount --bind "$1/$place" "/$place" || exit; done
shift 2 && exec "$@"
"""
CREATE_NETWORK = "import sys; from tests.lab.kubelet.network import Network; Network(*sys.argv[1:]).create()"


class Machine:
    def __init__(self, cluster, name, address):
        require("engine", "iptables", "ip6tables", "curl", "setpriv", "useradd")
        self.name, self.address, self._cluster = name, address, cluster
        self.dir = cluster.dir / "machines" / name
        self._processes, gateway = {}, cluster.addresses.gateway
        for place in ("etc", "etc-changes", "etc-work", "var", "run", "usr/local/bin", "tmp"):
            (self.dir / place).mkdir(parents=True)
        (self.dir / "etc-changes/resolv.conf").write_text(f"nameserver {gateway}\nsearch svc.cluster.local\n")
        layers = f"lowerdir=/etc,upperdir={self.dir}/etc-changes,workdir={self.dir}/etc-work"
        cluster.run("mount", "-t", "overlay", "-o", layers, "overlay", self.dir / "etc")
        cluster.run(sys.executable, "-c", CREATE_NETWORK, name, address, gateway, cwd=CHECKOUT)

    def run(self, *args, **options):
        return self._cluster.run(*self._inside(args), cwd="/", **options)

    def write(self, path, text):
        self.run("sh", "-c", 'mkdir -p "$(dirname "$1")" && cat > "$1"', "sh", path, input=text)

    def start(self, name, *args, places=OWN_PLACES):
        """Starts a program, with its output in `log(name)`."""
        note_pid = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', self.dir / "run" / f"{name}.pid"]
        with self._log_file(name).open("w") as log:
            self._processes[name] = self._cluster.start(*note_pid, *self._inside(args, places), stdout=log, stderr=log)

    def start_python(self, name, *command):
        """Only /etc is the machine's own, because Python or the checkout may lie in one of the other places."""
        self.start(name, *command, places="etc")

    def stop(self, name):
        if process := self._processes.pop(name, None):
            if process.poll() is None:
                self.signal(name, "TERM")
            process.wait()

    def signal(self, name, signal):
        self.run("sh", "-c", f"kill -{signal} $(cat /run/{name}.pid)")

    def log(self, name):
        return self._log_file(name).read_text()

    def serve(self, *ports):
        """Starts the lab's application. The cluster's `request` and `load` then take `machines/<name>` as a caller."""
        self.start_python("app", "env", f"LAB_CONTROL_SOCKET={self.dir}/run/{self.name}/app", *RUN_APPLICATION, *ports)
        link = self._cluster.dir / "callers/machines" / self.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(self.dir / "run" / self.name)

    def start_unit(self, name):
        """Does what systemd would with a unit in /etc/linkerd. A failed start is stopped, and raises."""
        unit = self._unit(name)
        try:
            self._run_each(unit["ExecStartPre"])
            if unit["Type"] == ["oneshot"]:
                self._run_each(unit["ExecStart"])
            else:
                (user,), (command,), (file,) = unit["User"], unit["ExecStart"], unit["EnvironmentFile"]
                variables = systemd.read_environment(self._changed(file))
                as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs"]
                self.start(name, *as_user, "env", "-i", *map("=".join, variables.items()), *shlex.split(command))
            self._run_each(unit["ExecStartPost"])
        except BaseException:
            self.stop(name)
            raise

    def stop_unit(self, name):
        self._run_each(self._unit(name)["ExecStop"])
        self.stop(name)

    def restart_unit(self, name):
        self.stop_unit(name)
        self.start_unit(name)

    def _unit(self, name):
        return systemd.read_unit(self._changed(f"/etc/linkerd/{name}.service"))

    def _run_each(self, lines):
        for line in lines:
            self.run(*shlex.split(line.removeprefix("+")))

    def _changed(self, path):
        return self.dir / "etc-changes" / Path(path).relative_to("/etc")

    def _log_file(self, name):
        return self._cluster.sandbox.log_file(f"{self.name}-{name}")

    def _inside(self, args, places=OWN_PLACES):
        enter = ["nsenter", f"--net=/run/netns/{self.name}", "unshare", "--mount"]
        return [*enter, "sh", "-c", MOUNT_THEN_RUN, "sh", self.dir, places, *args]
