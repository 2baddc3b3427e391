"""What an update has to do for one link."""

from typing import Any

from linkerd_stack.cluster.live.fields import annotations_at
from linkerd_stack.cluster.live.links import credential_secrets
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.render.links import LinkObjects
from linkerd_stack.render.objects import Object, Reference

NOT_LOADED = "linkerd-stack/not-loaded"
"""An annotation of a Secret, until its readers have restarted. So the next update finishes a killed one."""


def live_form(cluster: ClusterSnapshot, manifest: Object) -> Object | None:
    """From lists, so that more links cost no more requests."""
    place = Reference.to(manifest)
    if place.kind == "Secret":
        return credential_secrets(cluster, place.namespace).get(place.name)
    every = cluster.objects(place.api_version, place.kind, place.namespace)
    return next((each for each in every if each["metadata"]["name"] == place.name), None)


def is_current(live: Object | None, manifest: Object) -> bool:
    wanted = {key: value for key, value in manifest.items() if key not in ("apiVersion", "kind")}
    return bool(live and _has(live, wanted) and NOT_LOADED not in annotations_at(live))


def link_changes(cluster: ClusterSnapshot, objects: LinkObjects) -> list[str]:
    """A line for each, with what restarts."""
    readers = {objects.place.namespace: "the link's controller"} if objects.place.mirror else {}
    readers[objects.place.control_plane_namespace] = "linkerd-destination"
    lines = []
    for manifest in objects.every:
        place, live = Reference.to(manifest), live_form(cluster, manifest)
        if not is_current(live, manifest):
            reader = live and place.kind == "Secret" and readers.get(place.namespace)
            lines.append(f"{'update' if live else 'create'} {place}" + (f", and restart {reader}" if reader else ""))
    return lines


def _has(live: Any, wanted: Any) -> bool:
    """The API server adds fields, such as defaults."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(_has(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(_has, live, wanted))
    return bool(live == wanted)
