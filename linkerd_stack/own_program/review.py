"""Reviews the settings that a stack's program really uses, whether its file has them or its code."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from linkerd_stack.checks import linked_stacks
from linkerd_stack.checks.review import PROGRAM_FAILED, InCode, Review, review_settings
from linkerd_stack.findings import Finding, Refused, error, shown, warning
from linkerd_stack.own_program.standard import PROGRAM, is_standard
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.config import NAMESPACE, Config
from linkerd_stack.settings.files import files_in
from linkerd_stack.settings.stack_file import StackFile

if TYPE_CHECKING:
    from linkerd_stack.own_program.run import Component, Place, Run

_ABOUT_THE_DEFAULT_PROVIDER = ("ambient-context", "no-cluster-identifier")


def meshes_of(of_file: Review, project: Path = Path()) -> dict[str, Review]:
    """By their components' names. The name is empty where all there is to go by is the file, or an error."""
    file = of_file.stack_file
    if not file or is_standard(files_in(project)):
        return {"": of_file}
    from linkerd_stack.own_program.run import run_own_program

    run = run_own_program(file, project)
    if run.failure:
        return {"": _failed(run, of_file, file)}
    meshes: dict[str, Review] = {}
    for number, each in enumerate(run.components, start=1):
        # Components of different kinds may have the same name.
        meshes[f"{each.name} ({number})" if each.name in meshes else each.name] = _reviewed(each, of_file, file)
    if meshes and not any(each.checked.is_from_the_stack for each in run.components):
        next(iter(meshes.values())).findings += _ignored(file)
    return meshes


def with_linked_stacks(meshes: Sequence[Review]) -> list[tuple[Review, dict[str, Review]]]:
    """Each mesh of one stack, with the findings about its links added, and the meshes at their other ends."""
    pairs = [(mesh, linked_stacks.linked_meshes(mesh, meshes, only_mesh)) for mesh in meshes]
    return [
        (replace(mesh, findings=[*mesh.findings, *linked_stacks.check(mesh, linked)]), linked) for mesh, linked in pairs
    ]


def only_mesh(of_file: Review) -> Review:
    """For a command that works on one mesh."""
    first, *others = (meshes := meshes_of(of_file)).values() or [of_file]
    if any(other.settings != first.settings or _config(other) != _config(first) for other in others):
        message = f"this command works on one mesh, and the program has {', '.join(meshes)}. Give each its own stack."
        return replace(first, findings=[Finding("several-meshes", "error", "", message, PROGRAM)])
    return first


def _config(review: Review) -> Config | None:
    return review.stack_file.config if review.stack_file else None


def _reviewed(component: "Component", of_file: Review, file: StackFile) -> Review:
    if component.cluster is not None:
        others = {key: text for key, text in file.config.values.items() if not key.startswith("kubernetes:")}
        file = replace(file, config=Config(others | component.cluster, file.config.secret_keys))
    review = replace(of_file, stack_file=file, has_own_cluster=component.cluster is not None)
    checked = component.checked
    if checked.is_from_the_stack:
        hidden = _ABOUT_THE_DEFAULT_PROVIDER if component.has_provider else ()
        return replace(review, findings=[finding for finding in of_file.findings if finding.code not in hidden])
    findings = checked.findings if checked.outputs else review_settings(checked.settings).findings
    located = [*map(file.locate, file.findings), *(_at(finding, component.place) for finding in findings)]
    in_code = InCode(component.place[0], checked.outputs)
    return replace(review, settings=checked.outline, findings=located, in_code=in_code)


def _failed(run: "Run", of_file: Review, file: StackFile) -> Review:
    if isinstance(run.failure, Refused):
        known = {(finding.code, finding.path) for finding in of_file.errors}
        if any((finding.code, finding.path) in known for finding in run.failure.findings):
            return of_file
        return Review(MeshSettings(), [_at(finding, run.failed_at) for finding in run.failure.findings], file)
    cause = f"{type(run.failure).__name__}: {shown(str(run.failure))}"
    message = f"the program fails when it runs with no engine and no secrets ({cause})"
    if file.config.mesh_data():
        found = warning(PROGRAM_FAILED, "", f"{message}, so only the settings of {file.path} were read.")
        return replace(of_file, findings=[*of_file.findings, _at(found, run.failed_at)])
    found = error(PROGRAM_FAILED, "", f"{message}, so its settings are not known. Use `pulumi preview` to check them.")
    return Review(MeshSettings(), [_at(found, run.failed_at)], file)


def _ignored(file: StackFile) -> list[Finding]:
    # In a project called linkerd, the program's own keys have the same prefix.
    if file.project == NAMESPACE:
        return []
    message = "the program does not call `stack_settings()`, so this has no effect unless its own code reads it."
    return [file.locate(warning("ignored-setting", name, message)) for name in file.config.mesh_data()]


def _at(finding: Finding, place: "Place") -> Finding:
    return finding if finding.file else replace(finding, file=place[0], line=place[1])
