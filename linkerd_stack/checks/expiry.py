"""How near a root is to its end."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from linkerd_stack.findings import Finding, error, warning
from linkerd_stack.settings.authorities import Authority

WARN_WITHIN = timedelta(days=60)
FAIL_WITHIN = timedelta(days=14)
ROOT_EXPIRING = "root-expiring"


def expiry_findings(authority: Authority, expiries: Mapping[str, datetime]) -> Iterator[Finding]:
    """`expiries` has the roots whose certificates are at hand. Any other is taken to be long-lived."""
    now = datetime.now(UTC)
    for index, root in enumerate(authority.trust.roots):
        end = expiries.get(root.name)
        if not end or end - now > WARN_WITHIN:
            continue
        path, day = f"{authority.path}.roots[{index}]", f"{end:%Y-%m-%d}"
        if end <= now and root is authority.signer:
            message = f"the signer `{root.name}` expired on {day}. Add a new root and make it the `signer`."
            yield error("signer-expired", path, message)
        elif end <= now:
            yield warning("root-expired", path, f"root `{root.name}` expired on {day}; remove it.")
        else:
            relieved = any(expiries.get(other.name, end + WARN_WITHIN) > end for other in authority.trust.roots)
            fix = "Finish the rotation" if relieved else "Add a new root"
            message = f"root `{root.name}` expires on {day}, in {(end - now).days} days. {fix}: `linkerd-stack rotate`."
            yield (error if end - now <= FAIL_WITHIN and not relieved else warning)(ROOT_EXPIRING, path, message)
