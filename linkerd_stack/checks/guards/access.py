"""A change must not cut off a caller that the proxies have seen."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, lines

if TYPE_CHECKING:
    from linkerd_stack.access.losses import Loss

_UNMESHED = (
    "The proxies count all callers with no identity as one, `unmeshed`: pods with no proxy, gRPC probes and clients "
    "outside the cluster. If those calls came from pods that have a proxy now, restart the target: it counts anew."
)


def _objections(change: Change) -> Iterator[Objection]:
    if not change.access:
        return
    from linkerd_stack.access.losses import losses_of

    losses = losses_of(change.access)
    if certain := [each for each in losses.denied if each.is_certain]:
        advice = "Allow each of them in a rule, or start with `audit: true`."
        yield _denial("caller-denied", "this would cut off callers that the proxies have seen:", certain, advice)
    if doubtful := [each for each in losses.denied if not each.is_certain]:
        advice = (
            "The proxies count by route, but not by path or address, so waiting will not settle this. Under "
            "`audit: true`, the target's proxy logs each call that it would deny, with its address as `client.ip`."
        )
        yield _denial("caller-unconfirmed", "this may cut off callers that the proxies have seen:", doubtful, advice)
    if probes := losses.probes:
        found = lines(f"{name}: {path} on port {port}" for name, port, path in probes)
        advice = "Declare each workload under its real name and type, or list its `probes`."
        message = f"these probes would be denied, and their pods would stop serving:{found}{advice}"
        yield Objection.about("probe-cut-off", "workloads", (f"{name}:{port}" for name, port, _ in probes), message)
    if wrong := losses.protocols:
        found = lines(
            f"{name} port {port} has carried {seen}, and would be read as {new}" for name, port, new, seen in wrong
        )
        message = f"these requests would fail, even with `audit: true`:{found}Correct or remove the port's `protocol`."
        yield Objection.about("protocol-mismatch", "workloads", (f"{name}:{port}" for name, port, *_ in wrong), message)
    if unreadable := losses.unreadable:
        found = lines(f"{name}: {why}" for name, why in sorted(unreadable.items()))
        message = f"these would admit fewer callers, and who calls them is not known:{found}"
        yield Objection.about("traffic-unreadable", "workloads", unreadable, message)


def _denial(code: str, title: str, losses: Sequence["Loss"], advice: str) -> Objection:
    from linkerd_stack.access.traffic import volume

    found = lines(
        f"{each.caller} -> {each.target} port {each.flow.port} ({volume(each.flow, each.window)}): {each.why}"
        for each in losses
    )
    advice += f" {_UNMESHED}" if any(not each.flow.identity for each in losses) else ""
    subjects = (f"{each.caller} -> {each.target}:{each.flow.port}" for each in losses)
    return Objection.about(code, "workloads", subjects, f"{title}{found}{advice}")


GUARD = Guard(
    _objections,
    ("caller-denied", "caller-unconfirmed", "probe-cut-off", "protocol-mismatch", "traffic-unreadable"),
    of_workloads=True,
)
