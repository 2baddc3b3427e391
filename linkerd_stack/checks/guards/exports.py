"""An export must stay while it is called, and a new one must be able to work."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from linkerd_stack.access.addresses import Addresses
from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, lines, listed
from linkerd_stack.render.traits.exports import DIRECT

if TYPE_CHECKING:
    from linkerd_stack.access.change import AccessChange

_IN_USE = (
    "Move those callers first. To change the mode, export in both for a while, as in `export: [flat, federated]`. A "
    "proxy counts from its start, so if they have moved, restart the exported workload: it counts anew."
)
_UNCONFIRMED = (
    "A proxy counts callers by identity, which names no cluster and no Service. Look in the calling cluster whether "
    "anything still calls that name."
)
_MOVED = "Move those callers to another export first, or choose a quiet time and update each linked stack right after."
_NARROWED = "No proxy counts addresses. Make sure that the ranges cover those from which the other clusters connect."


def _objections(change: Change) -> Iterator[Objection]:
    if change.access and change.access.update.exports:
        yield from _withdrawals(change.access)
        yield from _gateway_moves(change.access)
    if change.access and change.cluster:
        yield from _wrong_identities(change, change.access)
        yield from _overlaps(change, change.access)


def _withdrawals(access: "AccessChange") -> Iterator[Objection]:
    from linkerd_stack.access.withdrawals import calls_cut_off

    calls = list(calls_cut_off(access, (each for each in access.update.exports if not each.move)))
    for code, is_certain, verb, advice in (
        ("export-in-use", True, "would", _IN_USE),
        ("export-unconfirmed", False, "may", _UNCONFIRMED),
    ):
        if found := [each for each in calls if each.is_certain is is_certain]:
            message = (
                f"this ends an export, and {verb} cut off its callers:{lines(each.text for each in found)}{advice}"
            )
            yield Objection.about(code, "workloads", (each.export for each in found), message)


def _gateway_moves(access: "AccessChange") -> Iterator[Objection]:
    from linkerd_stack.access.withdrawals import calls_cut_off

    behind = [each for each in access.update.exports if each.move]
    if not (calls := list(calls_cut_off(access, behind))) or not (move := behind[0].move):
        return
    is_certain = move.is_certain and any(each.is_certain for each in calls)
    until, advice = (" until their own cluster's next `pulumi up`", _MOVED) if move.is_certain else ("", _NARROWED)
    message = (
        f"this {move.what}, so these calls {'would' if is_certain else 'may'} fail{until}:"
        f"{lines(each.text for each in calls)}{advice}"
    )
    yield Objection(
        "gateway-in-use" if is_certain else "gateway-unconfirmed", "multicluster.gateway", move.what, message
    )


def _wrong_identities(change: Change, access: "AccessChange") -> Iterator[Objection]:
    """What `check` finds in the other stack's file, for a link whose file is elsewhere."""
    directory = access.declared.directory
    members = [each.member for each in directory.by_name.values() if each.member.exports]
    callers = (caller for member in members for rule in member.traits.allow or () for caller in rule.from_)
    for name in sorted({caller.cluster for caller in callers if not isinstance(caller, str) and caller.cluster}):
        if offer := change.offers.get(name):
            real = f"serviceaccount.identity.{offer.control_plane_namespace}.{offer.trust_domain}"
            if real != directory.suffix_of(name):
                message = (
                    f"the identities of {name} end in {real}, but the rules for it would name "
                    f"{directory.suffix_of(name)}. Give its link `trustDomain: {offer.trust_domain}`, and use one "
                    "control-plane namespace in both."
                )
                yield Objection("link-identities-differ", "multicluster.links", f"{name} is {real}", message)


def _overlaps(change: Change, access: "AccessChange") -> Iterator[Objection]:
    """For a new direct export, or a new link to those that there are."""
    assert change.cluster
    if not any(mode in DIRECT for *_, mode in access.declared.directory.exports):
        return
    linked, is_new = access.cluster.linked, any((each.after - each.before) & DIRECT for each in access.update.exports)
    links = [replace(each, offer=change.offers.get(each.name)) for each in linked.links if is_new or not each.secret]
    nodes = (cidr for node in (change.cluster.nodes if links else ()) for cidr in node["spec"].get("podCIDRs", ()))
    ours = Addresses.of([*change.settings.multicluster.pod_networks, *nodes])
    if shared := [link.name for link in links if linked.pods_of(link) & ours]:
        message = (
            f"{listed(shared)} has pods in this cluster's pod ranges, so a direct call could reach the wrong pod. "
            "Use `export: gateway`."
        )
        yield Objection.about("pod-networks-overlap", "workloads", shared, message)


GUARD = Guard(
    _objections,
    (
        "export-in-use",
        "export-unconfirmed",
        "gateway-in-use",
        "gateway-unconfirmed",
        "link-identities-differ",
        "pod-networks-overlap",
    ),
    of_workloads=True,
)
