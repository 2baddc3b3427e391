"""Compares a stack with the files of the stacks that it is linked to.

`pulumi up` reads only its own file, so these checks never keep one stack waiting for another.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from linkerd_stack.checks.expiry import ROOT_EXPIRING
from linkerd_stack.checks.review import Review, review_stack_file
from linkerd_stack.findings import Finding, warning
from linkerd_stack.settings.declared import located_in_files
from linkerd_stack.settings.linked_files import is_in_this_project, linked_file
from linkerd_stack.settings.stack_file import StackFile


def linked_reviews(review: Review, mesh_of: Callable[[Review], Review] = lambda each: each) -> dict[str, Review]:
    """By the link's name, for each linked stack whose file is in this project. They may have errors.

    `mesh_of` leads from a file to the settings that its program really uses.
    """
    if not (file := review.stack_file):
        return {}
    paths = {link.name: linked_file(file, link) for link in review.settings.multicluster.active_links}
    return {
        name: mesh_of(review_stack_file(path, file.read, chart_folders=False)) for name, path in paths.items() if path
    }


def linked_meshes(review: Review, siblings: Iterable[Review], mesh_of: Callable[[Review], Review]) -> dict[str, Review]:
    """With the meshes of the same program, whose links name no stack."""
    unplaced = {link.name for link in review.settings.multicluster.active_links if not link.stack}
    own = {each.settings.multicluster.name: each for each in siblings if each is not review}
    return {name: own[name] for name in unplaced if name in own} | linked_reviews(review, mesh_of)


def check(review: Review, linked: dict[str, Review]) -> list[Finding]:
    """With the file and line of each finding. An error of the stack's own comes first, as others may echo it."""
    file = review.stack_file
    if not file or _is_broken(review) or not review.settings.enabled:
        return []
    return list(_located(review, file, _findings(review, file, linked)))


def _findings(review: Review, file: StackFile, linked: dict[str, Review]) -> Iterator[Finding]:
    for index, link in enumerate(review.settings.multicluster.active_links):
        path, other = f"multicluster.links[{index}]", linked.get(link.name)
        if other and other.stack_file and not _is_broken(other):
            # Imported here, so that a stack with no link does not wait for the model of access.
            from linkerd_stack.checks.linked_pair import LinkedPair

            yield from LinkedPair(review.settings, file, link, other.settings, other.stack_file).findings()
        elif other:
            message = f"the two stacks were not compared, because the other has an error: {other.errors[0]}"
            yield warning("link-not-checked", path, message)
        elif is_in_this_project(file, link):
            message = (
                f"this project has no file for the stack `{link.stack}`, so the two were not compared. Correct the "
                "name. For a stack of another project, write organization/project/stack."
            )
            yield warning("link-not-checked", f"{path}.stack", message)


def _is_broken(review: Review) -> bool:
    """Its settings may then hold a default in place of what the file says."""
    return any(each.code != ROOT_EXPIRING for each in review.errors)


def _located(review: Review, file: StackFile, findings: Iterable[Finding]) -> Iterator[Finding]:
    for finding in (located_in_files(review.settings, each) for each in findings):
        in_code = review.in_code and not finding.file and review.in_code.file
        yield replace(finding, file=in_code) if in_code else file.locate(finding)
