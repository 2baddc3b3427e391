"""Each authority has one signer, and issues certificates that are renewed in time."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from linkerd_stack.findings import Finding, did_you_mean, error
from linkerd_stack.render.values import value_at
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import Authority, authorities
from linkerd_stack.settings.types import format_duration, parse_duration

_HOUR = timedelta(hours=1)
_SHORTEST_GAP = timedelta(minutes=5)


def check(settings: MeshSettings) -> Iterator[Finding]:
    for authority in authorities(settings).values():
        yield from _check_roots(authority)
        yield from _check_signer(authority)
        yield from _check_lifetimes(authority, settings)
        if not all(root.generated for root in authority.trust.roots):
            from linkerd_stack.checks.roots import check_supplied_roots

            yield from check_supplied_roots(authority)


def proxy_certificate_life(settings: MeshSettings) -> timedelta:
    # A bad value has a finding of its own.
    with suppress(ValueError):
        return parse_duration(value_at(settings.control_plane.values, "identity.issuer.issuanceLifetime"))
    return timedelta(hours=24)


def _check_roots(authority: Authority) -> Iterator[Finding]:
    names = [root.name for root in authority.trust.roots]
    for index, root in enumerate(authority.trust.roots):
        path = f"{authority.path}.roots[{index}]"
        if root.name in names[:index]:
            yield error("duplicate-root", f"{path}.name", f"two trust anchors are named `{root.name}`; rename one.")
        if root.generated and (root.validity % _HOUR or root.validity <= authority.trust.duration):
            issued = format_duration(authority.trust.duration)
            message = (
                f"got {format_duration(root.validity)}; expected whole hours, and more than `duration` ({issued})."
            )
            yield error("root-validity", f"{path}.validity", message)
        if root.cluster and authority.name != "identity":
            message = "linked clusters share only the trust anchors in `trust`. Remove `cluster` here."
            yield error("invalid-value", f"{path}.cluster", message)
        if root.secret_name in [issued.secret_name for issued in authority.issues]:
            message = f"cert-manager would overwrite the Secret {root.secret_name}; keep this CA in another Secret."
            yield error("root-secret-overwritten", f"{path}.secretName", message)
        if root.name in authority.keys and (root.generated or root.secret_name or root.issuer_ref):
            why = "has no `certificate`, so it would be generated" if root.generated else "needs no key here"
            message = f"trust anchor `{root.name}` {why}. Remove this key, or give it only a `certificate`."
            yield error("unused-key", f"{authority.keys_path}.{root.name}", message)
    for name in sorted(authority.keys.keys() - set(names)):
        hint = did_you_mean(name, names) or " Remove the key."
        message = f"{authority.path} has no trust anchor `{name}`.{hint}"
        yield error("unused-key", f"{authority.keys_path}.{name}", message)


def _check_signer(authority: Authority) -> Iterator[Finding]:
    names = [root.name for root in authority.trust.roots]
    if authority.signer or len(set(names)) < len(names):
        return
    signer, path = authority.trust.signer, f"{authority.path}.signer"
    able = [root.name for root in authority.trust.roots if authority.can_sign(root)]
    ways = f"its key in the secret {authority.keys_path}, a `secretName` or an `issuerRef`"
    if signer and signer not in names:
        hint = did_you_mean(signer, names) or f" Expected one of: {', '.join(names)}."
        yield error("unknown-signer", path, f"there is no trust anchor `{signer}`.{hint}")
    elif signer:
        yield error("no-signer", path, f"trust anchor `{signer}` cannot sign. It needs {ways}.")
    elif able:
        message = f"{' and '.join(able)} can all sign. Set `signer`. In a running mesh, name the one that signs now."
        yield error("ambiguous-signer", path, message)
    else:
        message = f"no trust anchor can sign. Add one with only a name to have it generated, or give one {ways}."
        yield error("no-signer", f"{authority.path}.roots", message)


def _check_lifetimes(authority: Authority, settings: MeshSettings) -> Iterator[Finding]:
    duration, renew_before = authority.trust.duration, authority.trust.renew_before
    path, got = f"{authority.path}.renewBefore", f"got {format_duration(renew_before)}"
    if duration < _HOUR:
        message = f"got {format_duration(duration)}; cert-manager needs at least 1h."
        yield error("certificate-lifetime", f"{authority.path}.duration", message)
    elif not _SHORTEST_GAP <= renew_before <= duration - _SHORTEST_GAP:
        message = f"{got}; expected at least 5m, and at least 5m less than the duration of {format_duration(duration)}."
        yield error("certificate-lifetime", path, message)
    if authority.name == "identity" and renew_before <= (life := proxy_certificate_life(settings)):
        yield error(
            "renewal-too-late",
            path,
            f"{got}; expected more than a proxy certificate's life of {format_duration(life)}, or all proxies' "
            "certificates expire at the same moment. Raise it, or lower "
            "controlPlane.values.identity.issuer.issuanceLifetime.",
        )
