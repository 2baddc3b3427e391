"""Finds the programs, charts and reference data that a tier needs."""

import os
import shutil
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
LAB = Path(os.environ.get("LINKERD_STACK_LAB") or "~/.cache/linkerd-stack/lab").expanduser()
LAB = LAB.absolute()
UPSTREAM = CHECKOUT.parent / "shared" / "upstream"


class MissingError(Exception):
    """This machine lacks something that a tier needs. Under pytest, the test is skipped."""

    def __init__(self, tier, *things):
        super().__init__(f"{tier} tier lacks: {', '.join(things)}")
        self.tier = tier


def search_path():
    # `ip` and `iptables` are in sbin, which is not on an ordinary user's PATH.
    return os.pathsep.join([str(LAB / "bin"), *os.get_exec_path(), "/usr/sbin", "/sbin"])


def require(tier, *names):
    absent = [name for name in names if not shutil.which(name, path=search_path())]
    if absent:
        raise MissingError(tier, *absent)


def program(name, tier="engine"):
    require(tier, name)
    return shutil.which(name, path=search_path())


def charts(version="2.20"):
    """The folder with the charts of one Linkerd version, or of `cert-manager`."""
    folder = LAB / "charts" / version
    if not folder.is_dir():
        raise MissingError("engine", f"charts/{version}")
    return folder


def upstream():
    if not UPSTREAM.is_dir():
        raise MissingError("reference", "../shared/upstream")
    return UPSTREAM
