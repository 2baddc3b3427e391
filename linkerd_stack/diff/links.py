"""Links that come and go, and their credentials."""

from collections.abc import Iterator

from linkerd_stack.diff.reasons import DANGEROUS, DISRUPTIVE, SAFE, Reason
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.multicluster import Link

SETTINGS = ("link_credentials",)

_RELOAD = "restarts the link's controller and linkerd-destination"


def reasons(before: MeshSettings, after: MeshSettings) -> Iterator[Reason]:
    old, new = ({link.name: link for link in side.multicluster.active_links} for side in (before, after))
    for name in sorted(old.keys() | new.keys()):
        unlinked = Link(name=name, mirror=False, tokens=())
        yield from _of_one_link(old.get(name, unlinked), new.get(name, unlinked))
    if not old.keys() & new.keys():
        return
    was, now = before.multicluster, after.multicluster
    if was.name != now.name:
        message = (
            f"linked clusters know this one as `{was.name}`, and refuse its new name `{now.name}` until they use it"
        )
        yield Reason(DANGEROUS, "links", message)
    if was.api_server != now.api_server:
        yield Reason(DISRUPTIVE, "links", f"each linked cluster's next update takes the new address, and {_RELOAD}")
    ways = [(each.multicluster.gateway, each.proxy.ports.inbound, each.proxy.ports.admin) for each in (before, after)]
    if was.gateway.enabled and now.gateway.enabled and ways[0] != ways[1]:
        message = (
            "the way to the gateway changes. Linked clusters use the old address and ports until their next update. "
            "`pulumi preview` refuses to close those while the gateway has traffic"
        )
        yield Reason(DANGEROUS, "links", message)


def _of_one_link(old: Link, new: Link) -> Iterator[Reason]:
    name = new.name
    if old.mirror and not new.mirror:
        message = f"the Services mirrored from {name} are deleted, and its pods leave the federated ones"
        yield Reason(DANGEROUS, "links", f"{message}. `pulumi preview` refuses this while a mirror has traffic")
    elif new.mirror and not old.mirror:
        message = f"the exports of {name} are mirrored, and federated Services start to send requests there"
        yield Reason(
            DISRUPTIVE, "links", f"{message}. `pulumi preview` refuses this if {name} would deny their callers"
        )
    elif new.mirror and old.stack != new.stack:
        yield Reason(DISRUPTIVE, "links", f"the credentials for {name} have a new source. A change in them {_RELOAD}")
    if revoked := [token for token in old.tokens if token not in new.tokens]:
        message = (
            f"{name} loses its token `{'`, `'.join(revoked)}`. `pulumi preview` refuses this while {name} needs it"
        )
        yield Reason(DISRUPTIVE, "links", message)
    if new.tokens and new.tokens[-1:] != old.tokens[-1:]:
        message = f"{name} is offered the token `{new.tokens[-1]}`, which can read every pod and Service here"
        yield Reason(SAFE, "links", message)
