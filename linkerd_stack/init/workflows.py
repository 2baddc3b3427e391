"""This repository's own workflows, fitted to a project in someone else's."""

import json
import os
import re
from pathlib import Path

from linkerd_stack.findings import Finding, Refused, error, warning
from linkerd_stack.init.package import repository_file

FILES = (
    *(f".github/workflows/{name}.yml" for name in ("pull-request", "deploy", "up", "watch")),
    *(f".github/actions/{name}/action.yml" for name in ("tools", "stack")),
)
_INSTALL = "python -m venv venv && venv/bin/pip install --quiet -r requirements.txt"


def workflows(project: Path) -> dict[str, str]:
    """By their paths from the project. GitHub looks for them only at the top of a repository."""
    project = project.resolve()
    top = next((folder for folder in (project, *project.parents) if (folder / ".git").exists()), project)
    folder = project.relative_to(top).as_posix()
    if "${{" in folder:
        raise Refused([error("invalid-value", "", "GitHub would run the ${{ in this folder's name; choose another.")])
    return {os.path.relpath(top / _renamed(path), project): _fitted(repository_file(path), folder) for path in FILES}


def other_projects_workflows(project: Path) -> list[Finding]:
    """They stay as they are when a project moves, or when a repository gets a second one."""
    others = [
        os.path.normpath(project / path)
        for path, text in workflows(project).items()
        if (wanted := _folders(text)) and (found := _folders((project / path).read_text("utf-8", "replace")))
        if wanted.isdisjoint(found)
    ]
    message = (
        f"no workflow checks or deploys this project, because these files are for another folder: {', '.join(others)}. "
        "If the project has moved, correct their `working-directory`. For a second project, copy them first."
    )
    return [warning("workflows-elsewhere", "", message)] if others else []


def _folders(text: str) -> set[str]:
    return {os.path.normpath(each.strip("\"' ")) for each in re.findall(r"working-directory: ([^$\r\n]+)$", text, re.M)}


def _renamed(text: str) -> str:
    """The repository may have a deploy.yml of its own."""
    return re.sub(r"\.github/(workflows|actions)/", r"\g<0>linkerd-", text)


def _fitted(text: str, folder: str) -> str:
    changes = {
        "working-directory: .\n": f"working-directory: {json.dumps(folder, ensure_ascii=False)}\n",
        "make setup": _INSTALL,
        "See docs/ci.md": "See linkerd-stack's docs/ci.md",
    }
    return re.sub("|".join(map(re.escape, changes)), lambda found: changes[found[0]], _renamed(text))
