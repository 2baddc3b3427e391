"""Reads systemd's files. The lab does not run systemd itself, which would need the host's control groups."""

import ctypes
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from tests.lab.programs import MissingError


def read_environment(path):
    """With the parser that systemd uses for `EnvironmentFile`."""
    libraries = [*Path("/usr").glob("lib*/systemd/libsystemd-shared-*.so")]
    libraries += Path("/usr/lib").glob("*/systemd/libsystemd-shared-*.so")
    if not libraries:
        raise MissingError("engine", "systemd")
    entries = ctypes.POINTER(ctypes.c_char_p)()
    assert ctypes.CDLL(libraries[0]).load_env_file(None, bytes(path), ctypes.byref(entries)) >= 0
    return dict(entry.decode().split("=", 1) for entry in takewhile(bool, entries))


def read_unit(path):
    """The values of each key."""
    unit = defaultdict(list)
    for line in path.read_text().splitlines():
        if "=" in line and not line.startswith("#"):
            key, value = line.split("=", 1)
            unit[key].append(value)
    return unit
