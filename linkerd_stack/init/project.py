"""The files of a new project, and writing those that are not there yet."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from linkerd_stack.findings import Finding, Refused, error, warning
from linkerd_stack.init.package import NAME, Source, repository_file
from linkerd_stack.init.workflows import other_projects_workflows, workflows
from linkerd_stack.settings.files import files_in
from linkerd_stack.settings.stack_file import PROJECT_FILE, stack_files, stack_folder
from linkerd_stack.versions import DEFAULT_VERSION

_PROGRAM, _REQUIREMENTS, _SCHEMA, _IGNORED = "__main__.py", "requirements.txt", "stack.schema.json", ".gitignore"
_FOR_DEVELOPMENT = re.compile(r"dev(elop(ment)?)?(?![a-z])(?!.*prod)", re.I)


@dataclass
class Outcome:
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def write_project(folder: Path, stacks: Sequence[str], source: Source) -> Outcome:
    """Never overwrites a file, so a second run adds only what is missing. Raises Refused."""
    outcome = Outcome()
    try:
        _refuse_another_program(folder)
        texts = _project_files(source) | _stack_files(folder, stacks) | workflows(folder)
        for path, content in ({path: text.encode() for path, text in texts.items()} | source.files).items():
            (outcome.written if _create(folder / path, content) else outcome.kept).append(path)
        if _REQUIREMENTS in outcome.written:
            outcome.findings += source.findings
        elif NAME not in (folder / _REQUIREMENTS).read_text("utf-8", "replace").replace("_", "-"):
            message = f"this file was kept, and lacks the package. Add the line: {source.requirement}"
            outcome.findings.append(warning("missing-requirement", _REQUIREMENTS, message))
        outcome.findings += other_projects_workflows(folder)
        if _IGNORED in outcome.kept and b"venv" not in (folder / _IGNORED).read_bytes():
            message = "this file was kept, and git would commit the virtual environment. Add the line: venv/"
            outcome.findings.append(warning("venv-not-ignored", _IGNORED, message))
    except OSError as problem:
        message = f"{problem.filename or folder}: {problem.strerror}. Fix that, and run `init` again."
        raise Refused([error("unwritable-file", "", message)]) from None
    return outcome


def _refuse_another_program(folder: Path) -> None:
    program = folder / _PROGRAM
    is_ours = program.is_file() and b"stack_settings" in program.read_bytes()
    if not is_ours and (program.exists() or (folder / PROJECT_FILE).exists()):
        message = f"{folder} holds another program, which would ignore the new files. Give `init` a folder of its own."
        raise Refused([error("project-exists", "", message)])


def _project_files(source: Source) -> dict[str, str]:
    pins = "\n".join(line for line in repository_file(_REQUIREMENTS).splitlines() if "==" in line)
    return {
        # First, so that a run that was cut short is known as ours.
        _PROGRAM: _filled("program"),
        PROJECT_FILE: repository_file(PROJECT_FILE),
        _SCHEMA: repository_file(_SCHEMA),
        _REQUIREMENTS: _filled("requirements", source=source.requirement, pins=pins),
        "mesh/base.yaml": _filled("base", version=str(DEFAULT_VERSION)),
        "teams/platform.yaml": _filled("team"),
        "test_mesh.py": _filled("test"),
        "README.md": _filled("readme"),
        _IGNORED: "venv/\n__pycache__/\n.pytest_cache/\n",
    }


def _stack_files(folder: Path, stacks: Sequence[str]) -> dict[str, str]:
    read, files = files_in(folder), {}
    place, existing = stack_folder(read), stack_files(folder, read)
    for name in stacks:
        text = _filled("stack", name=json.dumps(name), schema=Path(os.path.relpath(_SCHEMA, place)).as_posix())
        is_small = bool(_FOR_DEVELOPMENT.match(name))
        files[existing.get(name, str(place / f"Pulumi.{name}.yaml"))] = text + _filled("small") * is_small
    return files


def _filled(template: str, **values: str) -> str:
    return Template((Path(__file__).parent / "templates" / f"{template}.txt").read_text("utf-8")).substitute(values)


def _create(path: Path, content: bytes) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except OSError:
        # The next run would keep a part of a file.
        path.unlink()
        raise
    return True
