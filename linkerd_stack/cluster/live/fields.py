"""Parts of a live object: its annotations, who owns each of them, and its conditions."""

from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.exports import EXPORTED, FEDERATED
from linkerd_stack.render.traits.names import LABEL
from linkerd_stack.render.values import map_at


def annotations_at(live: Object, template: tuple[str, ...] = ()) -> dict[str, str]:
    return map_at(live, (*template, "metadata", "annotations"))


def patchable_at(live: Object, template: tuple[str, ...] = ()) -> dict[str, str]:
    """Its annotations, and the labels that a trait can set, under the keys that a patch gives them."""
    return _patchable(map_at(live, (*template, "metadata")))


def _patchable(metadata: Object, prefix: str = "") -> Object:
    annotations, labels = (map_at(metadata, (f"{prefix}{part}",)) for part in ("annotations", "labels"))
    own = {f"{LABEL}{key}": labels[prefix + key] for key in (EXPORTED, FEDERATED) if prefix + key in labels}
    return {key.removeprefix(prefix): value for key, value in annotations.items() if key != "."} | own


def has_fields_of(live: Object, manager: str) -> bool:
    return any(entry["manager"] == manager for entry in live["metadata"].get("managedFields", ()))


def managers_at(live: Object, template: tuple[str, ...] = ()) -> dict[str, set[str]]:
    """Of each patchable key that has any."""
    path = [f"f:{key}" for key in (*template, "metadata")]
    found: dict[str, set[str]] = {}
    for entry in live["metadata"].get("managedFields", ()):
        for key in _patchable(map_at(entry.get("fieldsV1"), path), "f:"):
            found.setdefault(key, set()).add(entry["manager"])
    return found


def others_annotations(live: Object, template: tuple[str, ...], manager: str) -> dict[str, str]:
    """Those that would stay if `manager` took its own back."""
    managers = managers_at(live, template)
    return {key: value for key, value in patchable_at(live, template).items() if managers.get(key) != {manager}}


def condition_of(live: Object, kind: str) -> Object:
    return next((each for each in live.get("status", {}).get("conditions") or [] if each.get("type") == kind), {})


def is_ready(live: Object) -> bool:
    return condition_of(live, "Ready").get("status") == "True"


def pod_counts(live: Object) -> tuple[int, int, int]:
    """Of a Deployment, a StatefulSet or a DaemonSet: all its pods, those of its newest template, and the available."""
    status = live.get("status", {})
    of_daemons = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")
    keys = of_daemons if of_daemons[0] in status else ("replicas", "updatedReplicas", "availableReplicas")
    every, new, available = (status.get(key, 0) for key in keys)
    return every, new, available
