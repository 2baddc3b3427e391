"""Findings as workflow commands, which GitHub Actions shows on the lines of a pull request."""

import os
from pathlib import Path

from linkerd_stack.findings import Finding

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def annotation(finding: Finding) -> str:
    # GitHub wants paths from the top of the repository, and the project may be in a folder of it.
    file = finding.file and os.path.relpath(finding.file, os.environ.get("GITHUB_WORKSPACE", Path.cwd()))
    properties = {"file": file, "line": finding.line, "title": finding.code}
    written = ",".join(f"{name}={str(value).translate(_IN_PROPERTY)}" for name, value in properties.items() if value)
    message = f"{finding.path}: {finding.message}" if finding.path else finding.message
    return f"::{finding.severity} {written}::{message.translate(_IN_MESSAGE)}\n"
