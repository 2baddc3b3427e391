"""Runs programs, away from the user's own clusters and accounts."""

import os
import signal
import subprocess
import time
from contextlib import suppress

from tests.lab.programs import search_path

AMBIENT_PREFIXES = ("PULUMI_", "HELM_", "KUBE", "TF_")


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


def run(command, *, input=None, check=True, timeout=900, **options):
    with start(command, stdin=subprocess.PIPE, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except BaseException:
            kill(process)
            raise
    if check and process.returncode:
        raise CommandError(process.returncode, process.args, stdout, stderr)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def eventually(condition, what="the condition", timeout=120, interval=0.2):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(interval)
    return value
