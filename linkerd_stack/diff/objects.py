"""The plain objects around the releases: namespaces, NetworkPolicies, Issuers, Certificates and the like."""

from collections.abc import Iterator

from linkerd_stack.diff.reasons import DANGEROUS, DISRUPTIVE, SAFE, Reason, Verdict
from linkerd_stack.render.installation import installed_objects
from linkerd_stack.render.objects import Object
from linkerd_stack.render.values import leaves
from linkerd_stack.settings import MeshSettings

SETTINGS = ("alerts",)

_WHEN_DELETED = {"Namespace": DANGEROUS, "Secret": DISRUPTIVE, "Issuer": DISRUPTIVE, "ResourceQuota": DISRUPTIVE}
_CAN_REFUSE_TRAFFIC = ("NetworkPolicy", "Server")


def by_name(objects: Iterator[Object] | list[Object]) -> dict[str, Object]:
    """Under names such as `Issuer linkerd/webhook-issuer`."""
    named = {}
    for each in objects:
        place = "/".join(filter(None, (each["metadata"].get("namespace"), each["metadata"]["name"])))
        named[f"{each['kind']} {place}"] = each
    return named


def changed_fields(old: Object, new: Object) -> list[str]:
    was, now = dict(leaves(old)), dict(leaves(new))
    return sorted(".".join(at) for at in was.keys() | now.keys() if was.get(at) != now.get(at))


def reasons(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    old, new = by_name(installed_objects(before)), by_name(installed_objects(after))
    for name, manifest in {**old, **new}.items():
        kind = manifest["kind"]
        if name not in new and kind == "CustomResourceDefinition":
            yield Reason(SAFE, "objects", f"the stack lets go of {name}, which stays", name)
        elif name not in new:
            contents = ", with everything in it" if kind == "Namespace" else ""
            yield Reason(
                _deletion(manifest, before, after), "deleted or replaced", f"{name} is deleted{contents}", name
            )
        elif name not in old:
            yield Reason(DISRUPTIVE if kind == "NetworkPolicy" else SAFE, "objects", f"{name} is created")
        elif fields := changed_fields(old[name], manifest):
            verdict = DISRUPTIVE if kind in (*_CAN_REFUSE_TRAFFIC, "Namespace", "Issuer") else SAFE
            reissued = ", and is issued anew" if kind == "Certificate" else ""
            yield Reason(verdict, "objects", f"{name} changes in {', '.join(fields)}{reissued}")


def _deletion(manifest: Object, before: MeshSettings, after: MeshSettings) -> Verdict:
    goes_with_viz = (
        before.viz.enabled and not after.viz.enabled and manifest["metadata"]["name"] == before.viz.namespace
    )
    return DISRUPTIVE if goes_with_viz else _WHEN_DELETED.get(manifest["kind"], SAFE)
