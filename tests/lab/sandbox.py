"""Network, process and mount namespaces with no route out, which end with this process."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.lab import commands
from tests.lab.addresses import Addresses
from tests.lab.programs import MissingError, require

RELAY = Path(__file__).with_name("relay.py")

# Process 1 of the sandbox waits for the end of its input, which comes however its owner dies.
# The kernel then kills everything inside. Local ports stay below the range that the machine
# hands out, so a port taken outside is free inside.
INIT = """
set -e
read outer_pid _ < /proc/self/stat
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
ip link set lo up
ip address add $1/32 dev lo
echo 15000 30000 > /proc/sys/net/ipv4/ip_local_port_range
echo $outer_pid
cat > /dev/null
"""
RUN_THEN_REMOVE_FOLDER = 'folder=$1; shift; "$@"; rm -rf "$folder"'


class Sandbox:
    def __init__(self, tier, number=0):
        if sys.platform != "linux":
            raise MissingError(tier, "Linux")
        require(tier, "unshare", "nsenter", "mount", "ip")
        self.dir = Path(tempfile.mkdtemp(prefix="lab-"))
        (self.dir / "logs").mkdir()
        self.env = commands.lab_environment(self.dir)
        self.addresses = Addresses(number)
        self._daemons = {}

        is_root = os.geteuid() == 0
        unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child"]
        unshare += [] if is_root else ["--map-root-user"]
        init = ["sh", "-c", INIT, "sh", self.addresses.gateway]
        self._init = commands.start(
            ["sh", "-c", RUN_THEN_REMOVE_FOLDER, "sh", self.dir, *unshare, *init],
            stdin=subprocess.PIPE,
            env=self.env,
        )
        self._pid = self._init.stdout.readline().strip()
        if not self._pid:
            refusal = self._init.communicate()[1].strip()
            raise MissingError(tier, f"the right to make namespaces ({refusal})")
        self._nsenter = ["nsenter", f"--target={self._pid}", "--net", "--mount", "--pid"]
        self._nsenter += [] if is_root else ["--user", "--preserve-credentials"]

    def close(self):
        self._init.communicate()
        for process in self._daemons.values():
            process.wait()

    def join(self, other):
        """Lays a cable between the two, with routes to each other's addresses and to nothing else."""
        cable = ["ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", other._pid]
        # Only from outside can one sandbox's process be named to the other.
        commands.run(["nsenter", f"--target={self._pid}", "--net", *cable], env=self.env)
        for near, far in ((self, other.addresses), (other, self.addresses)):
            route = f"route add {far.all} via {far.gateway} dev cable onlink src {near.addresses.gateway}"
            near.run("ip", "-batch", "-", input=f"link set cable up\n{route}")

    def command(self, *args, cwd=None):
        """The command line that runs `args` inside."""
        return [*self._nsenter, "env", f"--chdir={cwd or Path.cwd()}", *map(str, args)]

    def run(self, *args, cwd=None, env=None, **options):
        return commands.run(self.command(*args, cwd=cwd), env=env or self.env, **options)

    def start(self, *args, cwd=None, env=None, **options):
        return commands.start(self.command(*args, cwd=cwd), env=env or self.env, **options)

    def daemon(self, name, *args, **options):
        """Starts a program that runs as long as the sandbox does, and logs under `name`."""
        env = self.env | {"GOGC": "300"}  # Go's servers start faster with fewer collections.
        with self.log_file(name).open("w") as log:
            self._daemons[name] = self.start(*args, env=env, stdout=log, stderr=log, **options)

    def log_file(self, name):
        return self.dir / "logs" / f"{name}.log"

    def check_daemons(self):
        for name, process in self._daemons.items():
            if process.poll() is not None:
                raise RuntimeError(f"{name} has stopped:\n{self.log_file(name).read_text()[-3000:]}")

    def listen(self, port):
        """A socket that listens on this sandbox's loopback."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            channel = theirs.fileno()
            self.run(sys.executable, "-IS", RELAY, "listen", channel, port, pass_fds=[channel])
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])

    def serve(self, listener):
        """Passes connections from a listener in another namespace to the same port inside."""
        with listener:
            descriptor = listener.fileno()
            relay = [sys.executable, "-IS", RELAY, "serve", descriptor]
            self.daemon(f"relay-{len(self._daemons)}", *relay, pass_fds=[descriptor])
