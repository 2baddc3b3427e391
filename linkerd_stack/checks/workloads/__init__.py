"""Checks of namespaces, workloads, and the traits of workloads and machine groups."""

from collections.abc import Iterator

from linkerd_stack.findings import Finding
from linkerd_stack.settings import MeshSettings

_SETTINGS = ("namespaces", "workloads", "workloads_file", "external_workloads", "workload_types", "traits")


def check(settings: MeshSettings) -> Iterator[Finding]:
    if not any(getattr(settings, name) for name in _SETTINGS):
        return
    # Imported here, so that a mesh with none of these does not wait for them.
    from linkerd_stack.checks.workloads import (
        callers,
        declarations,
        definitions,
        exports,
        routes,
        servers,
        splits,
        usage,
    )
    from linkerd_stack.render.traits.annotations import resolved_workloads
    from linkerd_stack.settings.declared import located_in_files, workloads_files

    yield from definitions.check(settings)
    if unreadable := [finding for file in workloads_files(settings) for finding in file.findings]:
        yield from unreadable
        return
    everyone = resolved_workloads(settings)
    for module in (declarations, usage, routes, servers, callers, splits, exports):
        found = module.check(settings, everyone)
        yield from (located_in_files(settings, finding) for finding in found)
