"""Under HA, each replica of the control plane needs a node of its own."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, listed
from linkerd_stack.render.objects import Object
from linkerd_stack.render.parts.control_plane import ControlPlanePart
from linkerd_stack.render.values import value_at


def _objections(change: Change) -> Iterator[Objection]:
    """Only when the placement changes: a node that is down must not block an urgent update."""
    if change.cluster:
        placement = Placement.of(ControlPlanePart(change.settings).release.values)
        if placement and placement != Placement.of(change.live.values if change.live else {}):
            yield from too_few_nodes(placement, change.cluster.nodes)


@dataclass(frozen=True)
class Placement:
    """What the control plane's values ask of nodes."""

    nodes: int
    selector: Mapping[str, Any]
    tolerations: list[Object]
    affinity_terms: list[Object]

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self | None:
        """None unless each replica needs a node of its own."""
        if not values.get("enablePodAntiAffinity"):
            return None
        selector = {"kubernetes.io/os": "linux", **(values.get("nodeSelector") or {})}
        terms = value_at(values, "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms")
        return cls(
            int(float(values.get("controllerReplicas") or 1)),
            {key: value for key, value in selector.items() if value is not None},
            list(values.get("tolerations") or []),
            list(terms or []),
        )

    def obstacle(self, node: Object) -> str | None:
        labels, spec = node["metadata"].get("labels", {}), node.get("spec", {})
        if spec.get("unschedulable"):
            return "cordoned"
        for taint in spec.get("taints", []):
            if taint["effect"] != "PreferNoSchedule" and not any(_tolerates(each, taint) for each in self.tolerations):
                return f"tainted {taint['key']}"
        if any(labels.get(key) != value for key, value in self.selector.items()):
            return "outside nodeSelector"
        if self.affinity_terms and not any(_satisfies(node, term) for term in self.affinity_terms):
            return "outside nodeAffinity"
        return None


def too_few_nodes(placement: Placement, nodes: Iterable[Object]) -> Iterator[Objection]:
    obstacles = {node["metadata"]["name"]: placement.obstacle(node) for node in nodes}
    usable = sum(obstacle is None for obstacle in obstacles.values())
    if usable < placement.nodes:
        others = listed(f"{name} is {obstacle}" for name, obstacle in obstacles.items() if obstacle)
        message = (
            f"the control plane's {placement.nodes} replicas each need a node of their own, and it can run on {usable}"
            f"{f' ({others})' if others else ''}. Add nodes, or set ha to false."
        )
        yield Objection("too-few-nodes", "ha", f"{placement.nodes} replicas on {usable} nodes", message)


def _tolerates(toleration: Object, taint: Object) -> bool:
    fits = all(toleration.get(field) in (None, "", taint[field]) for field in ("key", "effect"))
    return fits and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))


def _satisfies(node: Object, term: Object) -> bool:
    metadata = node["metadata"]
    subjects = {"matchExpressions": metadata.get("labels", {}), "matchFields": {"metadata.name": metadata["name"]}}
    results = [
        _meets(known.get(rule.get("key")), rule) for key, known in subjects.items() for rule in term.get(key) or []
    ]
    return bool(results) and all(results)


def _meets(value: str | None, rule: Object) -> bool:
    operator, values = rule.get("operator"), [str(each) for each in rule.get("values") or []]
    if operator in ("Gt", "Lt"):
        if not all(re.fullmatch(r"-?[0-9]+", each) for each in (value or "", *(values or [""]))):
            return False
        return int(value or 0) > int(values[0]) if operator == "Gt" else int(value or 0) < int(values[0])
    found = value in values if operator in ("In", "NotIn") else value is not None
    return found == (operator in ("In", "Exists"))


GUARD = Guard(_objections, ("too-few-nodes",))
