"""Runs programs, away from the user's own clusters and accounts."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

from tests.lab.programs import search_path

AMBIENT_PREFIXES = ("PULUMI_", "HELM_", "KUBE", "TF_")
MOST_SLOWNESS = 3


def isolated_environment(home):
    """This process's environment, with every tool's own files in `home` and no cluster."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(AMBIENT_PREFIXES)}
    no_proxy = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
    return kept | {
        "no_proxy": no_proxy,
        "NO_PROXY": no_proxy,
        "KUBECONFIG": f"{home}/no-kubeconfig",
        "KUBECACHEDIR": f"{home}/kube",
        "HELM_CACHE_HOME": f"{home}/helm/cache",
        "HELM_CONFIG_HOME": f"{home}/helm/config",
        "HELM_DATA_HOME": f"{home}/helm/data",
        "PULUMI_HOME": f"{home}/pulumi",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }


def lab_environment(home):
    return isolated_environment(home) | {"PATH": search_path()}


class CommandError(subprocess.CalledProcessError):
    def __str__(self):
        return f"{super().__str__()}\n{self.stdout}\n{self.stderr}"


def start(command, **options):
    """Starts a program in a process group of its own, with its output captured as text."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    arguments = [str(argument) for argument in command]
    return subprocess.Popen(arguments, text=True, start_new_session=True, **pipes | options)


def kill(process, signal_number=signal.SIGKILL):
    """Signals the process group of a program from `start`."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal_number)


def descendants(pid):
    children = []
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                children += map(int, (task / "children").read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def kill_when(run, has_arrived, plugins_too=False):
    """Kills a started command, with Pulumi, as soon as its output and the cluster say so.

    Plugins have process groups of their own, so they finish what they are doing unless the whole machine goes.
    """
    lines = []
    with run:
        reader = Thread(target=lambda: lines.extend(run.stdout), daemon=True)
        reader.start()
        try:
            while not has_arrived("".join(lines)):
                assert run.poll() is None, "".join(lines) + run.stderr.read()
                time.sleep(0.02)
        finally:
            plugins = descendants(run.pid) if plugins_too else []
            kill(run)
            for pid in plugins:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            reader.join()
    return "".join(lines)


def run(command, *, input=None, check=True, timeout=900, **options):
    with start(command, stdin=subprocess.PIPE, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout * slowness())
        except BaseException:
            kill(process)
            raise
    if check and process.returncode:
        raise CommandError(process.returncode, process.args, stdout, stderr)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def slowness():
    """How many processes have lately wanted each core, from 1 to MOST_SLOWNESS."""
    return min(max(1, os.getloadavg()[0] / os.cpu_count()), MOST_SLOWNESS)


def eventually(condition, what="the condition", timeout=120, interval=0.2):
    """Polls until `condition()` is true, and returns its value. A busy machine gets longer than `timeout`."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > timeout * slowness():
            raise TimeoutError(f"waited {waited:.0f} s for {what}")
        time.sleep(interval)
    return value
