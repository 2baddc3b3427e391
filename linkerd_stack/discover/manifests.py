"""Kubernetes objects from documents, as `helm template`, `kustomize build` and `kubectl get` print them."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import ValidationError

from linkerd_stack.discover.documents import Part, plainly, read_documents
from linkerd_stack.discover.kinds import group_kind, template_paths
from linkerd_stack.discover.shapes import SPECS, checked
from linkerd_stack.findings import Finding, Refused, setting_path, shown, warning
from linkerd_stack.render.objects import Object, Reference
from linkerd_stack.render.values import map_at
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.yaml_reader import Location

_PATCH_HINT = "If it is a patch or an overlay, pass the output of `kustomize build`"


def read_manifests(
    paths: Iterable[str], settings: MeshSettings, namespace: str | None = None
) -> tuple[list[Object], list[Finding]]:
    """`namespace` is for objects that name none. Raises Refused, with the file and line."""
    templates, notes = template_paths(settings), list[Finding]()
    found: dict[Reference, tuple[Object, tuple[str, int]]] = {}
    known = {(group, plainly(kind)): kind for group, kind in (*SPECS, *templates)}
    for part in read_documents(paths, set(known.values())):
        for location, written in _objects_in(part, part.document.data, ()):
            kind = group_kind(written)
            if not (meant := known.get((kind[0], plainly(kind[1])))) or _is_a_chart_test(written):
                continue
            if meant != kind[1]:
                raise _refusal(part, (*location, "kind"), f"`kind` is {shown(kind[1])}; expected {meant}")
            if why := _why_not_read(written):
                notes.append(Finding("left-out", "warning", "", why, *part.place(location)))
                continue
            manifest = _checked(part, location, written, templates.get(kind))
            if manifest["kind"] != "Namespace" and not manifest["metadata"].get("namespace"):
                manifest["metadata"]["namespace"] = namespace or "default"
                if not namespace and kind in templates:
                    message = (
                        "some workloads name no namespace, so they are in `default`. To change that, pass -n NAME."
                    )
                    notes.append(warning("no-namespace", "", message))
            reference = Reference.to(manifest)
            first, (file, line) = found.setdefault(reference, (manifest, part.place(location)))
            if first != manifest and reference.kind == "Namespace":
                for key in ("labels", "annotations"):
                    first["metadata"][key] = map_at(first["metadata"], key) | map_at(manifest["metadata"], key)
            elif first != manifest:
                message = f"{reference} is also at {file}:{line}, and the two differ. Pass only one of them"
                raise _refusal(part, location, f"{message}. {_PATCH_HINT}", "duplicate-object")
    return [manifest for manifest, _ in found.values()], list(dict.fromkeys(notes))


def _objects_in(part: Part, data: Any, location: Location) -> Iterator[tuple[Location, Object]]:
    """Other YAML, such as a chart's values, has no objects."""
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from _objects_in(part, item, (*location, index))
    elif not isinstance(data, dict):
        return
    elif str(data.get("kind")).endswith("List") and isinstance(items := data.get("items"), list):
        # The API server gives the kind of a list's items only once.
        shared = {"apiVersion": data.get("apiVersion"), "kind": data["kind"].removesuffix("List")}
        typed = [shared | each if isinstance(each, dict) else each for each in items]
        yield from _objects_in(part, typed, (*location, "items"))
    elif all(isinstance(data.get(key), str) and data[key] for key in ("apiVersion", "kind")):
        yield location, data
    elif "metadata" in data and "spec" in data:
        raise _refusal(part, location, "expected `apiVersion` and `kind` in this object")


def _is_a_chart_test(written: Object) -> bool:
    """`helm template` prints these, but `helm install` does not create them."""
    hooks = str(map_at(written, "metadata.annotations").get("helm.sh/hook", "")).split(",")
    return all(each.strip().startswith("test") for each in hooks)


def _why_not_read(written: Object) -> str | None:
    metadata = map_at(written, "metadata")
    if metadata.get("generateName") and not metadata.get("name"):
        return f"this {written['kind']} gets a new name each time, so it cannot be declared."
    if written["kind"] == "Rollout" and map_at(written, "spec.workloadRef"):
        return "this Rollout has no pod template. The workload that its `workloadRef` names stands for it."
    return None


def _checked(part: Part, location: Location, written: Object, template: tuple[str, ...] | None) -> Object:
    try:
        return checked(written, group_kind(written)[0], template)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
    # pydantic adds a label for each choice of a union.
    place = tuple(each for each in problem["loc"] if "[" not in str(each))
    subject = f"{setting_path(place)} of this {written['kind']}"
    if problem["type"] == "missing":
        raise _refusal(part, (*location, *place), f"{subject} is missing. {_PATCH_HINT}")
    expected = problem["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    raise _refusal(part, (*location, *place), f"{subject} is {shown(problem['input'])}; {expected}")


def _refusal(part: Part, location: Location, message: str, code: str = "invalid-manifest") -> Refused:
    return Refused([Finding(code, "error", "", f"{message}.", *part.place(location))])
