"""The rule on a default and its grants that needs only a before and an after."""

from collections.abc import Iterable, Iterator

from linkerd_stack.checks.guards.objections import Objection, listed
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.access import ADMITTED
from linkerd_stack.render.traits.policies import IDENTITIES, NETWORKS


def admits_more(policy: str, than: str) -> bool:
    return policy in ADMITTED and than in ADMITTED and bool(ADMITTED[policy] - ADMITTED[than])


def default_before_grants(present: str, coming: str, to_write: Iterable[Object]) -> Iterator[Objection]:
    """The control plane applies the mesh's default to running pods at once, and is updated before the policies."""
    rules = [
        each
        for each in to_write
        if each["kind"] in (IDENTITIES, NETWORKS) or each["spec"].get("accessPolicy") == "audit"
    ]
    if rules and admits_more(present, coming):
        names = listed("{} {namespace}/{name}".format(each["kind"], **each["metadata"]) for each in rules)
        message = (
            f"`{coming}` would replace `{present}` before {names} could be written, and refuse their callers "
            "meanwhile. Take two updates: first the rules, then the default."
        )
        yield Objection("default-before-grants", "defaultInboundPolicy", f"{present} to {coming}", message)
