"""Warns when a trust anchor is about to expire."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

from linkerd_stack.findings import Finding, error, warning
from linkerd_stack.settings.authorities import Authority

WARN_WITHIN = timedelta(days=60)
FAIL_WITHIN = timedelta(days=14)
ROOT_EXPIRING = "root-expiring"

_limit = ContextVar("limit", default=FAIL_WITHIN)


@contextmanager
def root_failing_within(limit: timedelta) -> Iterator[None]:
    """For the checks that run inside the block."""
    token = _limit.set(limit)
    try:
        yield
    finally:
        _limit.reset(token)


def expiry_findings(authority: Authority, expiries: Mapping[str, datetime]) -> Iterator[Finding]:
    """A trust anchor that is not in `expiries` is assumed to be long-lived."""
    now, limit = datetime.now(UTC), _limit.get()
    for index, root in enumerate(authority.trust.roots):
        end = expiries.get(root.name)
        if not end or end - now > max(WARN_WITHIN, limit):
            continue
        path, day = f"{authority.path}.roots[{index}]", f"{end:%Y-%m-%d}"
        if end <= now and root is authority.signer:
            message = f"the signer `{root.name}` expired on {day}. Add a new trust anchor and make it the `signer`."
            yield error("signer-expired", path, message)
        elif end <= now:
            yield warning("root-expired", path, f"trust anchor `{root.name}` expired on {day}; remove it.")
        elif authority.is_copy(root):
            message = f"trust anchor `{root.name}` expires on {day}. Rotate it in the stack of {root.cluster}."
            yield warning(ROOT_EXPIRING, path, message)
        else:
            own = (other for other in authority.trust.roots if not authority.is_copy(other))
            has_successor = any(expiries.get(other.name, end + WARN_WITHIN) > end for other in own)
            fix = "Finish the rotation" if has_successor else "Add a new trust anchor"
            days = (end - now).days
            message = f"trust anchor `{root.name}` expires on {day}, in {days} days. {fix}: `linkerd-stack rotate`."
            yield (error if end - now <= limit and not has_successor else warning)(ROOT_EXPIRING, path, message)
