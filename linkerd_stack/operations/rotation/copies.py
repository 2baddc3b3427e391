"""The copies that a stack keeps of a linked cluster's trust anchors, and the step that brings them up to date."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self

from linkerd_stack import pki
from linkerd_stack.checks.changes.objections import judge, listed
from linkerd_stack.checks.changes.snapshots import Anchor, trust_snapshot
from linkerd_stack.checks.guards.trust import trust_objections
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.findings import Finding, error
from linkerd_stack.operations.edits import Edit, in_effect
from linkerd_stack.operations.rotation.position import STALE_PODS, Action, known_roots
from linkerd_stack.operations.stack import Stack
from linkerd_stack.settings.trust import INITIAL_ROOT

WrittenRoot = dict[str, Any]


@dataclass(frozen=True)
class Originals:
    """One cluster's own trust anchors."""

    cluster: str
    anchors: tuple[Anchor, ...] = ()
    """With none, every copy goes."""
    needed: Mapping[str, str] = field(default_factory=dict)
    """By name, the PEM of those that a linked cluster must have. It may keep the others."""
    generated: Collection[str] = ()
    unknown: Collection[str] = ()
    """The generated ones that the cluster does not have yet."""

    @classmethod
    def of(cls, cluster: str, live: LiveMesh, needed: Collection[str] | None = None) -> Self:
        identity = live.authorities["identity"]
        authority, pems = identity.authority, known_roots(identity)
        own = {root.name: root for root in authority.trust.roots if authority.can_sign(root)}
        texts = {name: pems.get(name) or root.pem for name, root in own.items() if needed is None or name in needed}
        return cls(
            cluster,
            tuple(anchor for anchor in trust_snapshot(authority, pems).anchors if anchor.name in own),
            # Only a root's first certificate signs.
            {name: pki.to_pem(pki.read_certificates(text)[0]) for name, text in texts.items() if text},
            [name for name, root in own.items() if root.generated],
            [name for name, root in own.items() if root.generated and name not in pems],
        )

    def has(self, anchor: Anchor) -> bool:
        return any(anchor.id == each.id for each in self.anchors) or anchor.label in self.unknown


@dataclass(frozen=True)
class Copying:
    """What a stack has to do next, so that its proxies trust the originals and no retired one."""

    stack: Stack
    cluster: str
    """The one with the originals."""
    action: Action
    roots: list[WrittenRoot]
    """What its `trust.roots` should be."""
    findings: list[Finding] = field(default_factory=list)

    @property
    def steps(self) -> list[str]:
        """From this one on."""
        name = self.stack.name
        steps = {
            "edit": self._edit_in_words(),
            "up": f"Run `pulumi up -s {name}`, which changes its bundle",
            "restart": f"Run `linkerd-stack restart -s {name}`, so that its proxies get that bundle",
            "done": "",
        }
        return list(steps.values())[list(steps).index(self.action) : -1]

    def _edit_in_words(self) -> str:
        before, after = (
            {f"`{root['name']}`" for root in each}
            for each in (written_roots(in_effect(self.stack, "trust")), self.roots)
        )
        parts = [
            f"{verb} {listed(names)}" for verb, names in (("add", after - before), ("remove", before - after)) if names
        ]
        what = " and ".join(parts) or f"mark the trust anchors of {self.cluster}"
        return f"In linkerd:trust of {self.stack.name}, {what}"

    def edit(self) -> Edit:
        return Edit(self.stack).set("trust", in_effect(self.stack, "trust") | {"roots": self.roots})


def find_copying(stack: Stack, live: LiveMesh, originals: Originals) -> Copying:
    def at(action: Action, findings: Collection[Finding] = ()) -> Copying:
        return Copying(stack, originals.cluster, action, roots, list(map(stack.file.locate, findings)))

    identity = live.authorities["identity"]
    roots = _wanted_roots(stack, live, originals)
    if roots != written_roots(in_effect(stack, "trust")):
        return at("edit")
    needed = {fingerprint for pem in originals.needed.values() for fingerprint in pki.fingerprints(pem)}
    in_file = trust_snapshot(identity.authority, known_roots(identity))
    if needed - live.anchors or live.anchors - in_file.ids:
        return at("up", judge(trust_objections(live, "identity", in_file), live.settings.acknowledge))
    if behind := listed(pod.workload for pod in live.proxies if needed - pod.trusts or pod.trusts - live.anchors):
        message = f"these have an older trust bundle: {behind}. Run `linkerd-stack restart -s {stack.name}`."
        return at("restart", [error(STALE_PODS, "trust", message)])
    return at("done")


def _wanted_roots(stack: Stack, live: LiveMesh, originals: Originals) -> list[WrittenRoot]:
    identity = live.authorities["identity"]
    authority, written = identity.authority, written_roots(in_effect(stack, "trust"))
    anchors = trust_snapshot(authority, known_roots(identity)).anchors
    in_file = {anchor.id for anchor in anchors}
    missing = {name: pem for name, pem in originals.needed.items() if in_file.isdisjoint(pki.fingerprints(pem))}
    roots = []
    for root, entry in zip(authority.trust.roots, written, strict=True):
        own = [anchor for anchor in anchors if anchor.name == root.name]
        same = [each for each in originals.anchors if any(each.id == anchor.id for anchor in own)]
        if authority.is_copy(root) and root.cluster == originals.cluster and not any(map(originals.has, own)):
            # Clusters may share a root, and then it stays for the next of them.
            if heir := live.linked.signing_with(own, besides=originals.cluster):
                roots.append(entry | {"cluster": heir})
            continue
        # `check` knows a generated root only by this mark. A rotation needs it to remove the copy later.
        needs_mark = any(each.name in originals.generated for each in same) or (
            same and missing and not root.cluster and not authority.can_sign(root)
        )
        roots.append(entry | {"cluster": originals.cluster} if needs_mark and not root.generated else entry)
    for name, pem in missing.items():
        roots.append(copy_of(originals.cluster, name, pem, [*written, *roots]))
    return roots


def written_roots(trust: Mapping[str, Any]) -> list[WrittenRoot]:
    return list(trust.get("roots") or [{"name": INITIAL_ROOT}])


def copy_of(cluster: str, name: str, pem: str, others: Collection[WrittenRoot] = ()) -> WrittenRoot:
    """Under a name that none of the others has."""
    plain, taken = f"{cluster}-{name}"[:59].rstrip("-"), {str(root["name"]).lower() for root in others}
    names = (plain if number == 1 else f"{plain}-{number}" for number in count(1))
    return {"name": next(each for each in names if each not in taken), "cluster": cluster, "certificate": pem}
