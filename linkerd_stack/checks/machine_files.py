"""What must hold before a machine's files are written: one machine of that name, free ports and a current bundle."""

from collections.abc import Iterator

from linkerd_stack import pki
from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.checks.changes.snapshots import anchor_of
from linkerd_stack.findings import Finding, Refused, did_you_mean, error, shown
from linkerd_stack.render.machine_files.host import Host, hosts
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.authorities import authorities


def chosen_host(settings: MeshSettings, name: str) -> Host:
    """By its name, or namespace/name. Raises Refused unless there is exactly one, and a proxy can run on it."""
    every = hosts(settings)
    found = [host for host in every if name in (host.name, str(host))]
    if not found:
        raise Refused([error("unknown-machine", "", f"there is no machine {shown(name)}.{_hint(name, every)}")])
    if found[1:]:
        message = f"several namespaces have a machine {shown(name)}. Name one of {listed(map(str, found))}."
        raise Refused([error("ambiguous-machine", "", message)])
    if problems := list(_problems(found[0], every)):
        raise Refused(problems)
    return found[0]


def _hint(name: str, every: list[Host]) -> str:
    if not every:
        return " This stack declares none in linkerd:externalWorkloads."
    for host in every:
        if name in host.addresses:
            return f" That is the address of `{host}`."
    if members := [host for host in every if name in (host.group.name, f"{host.group.namespace}/{host.group.name}")]:
        return f" That is a group. Name one of its machines: {listed(map(str, members))}."
    known = [str(host) if "/" in name else host.name for host in every]
    return did_you_mean(name, known) or f" The machines are {listed(map(str, every))}."


def _problems(host: Host, every: list[Host]) -> Iterator[Finding]:
    if not host.group.spire.server:
        message = (
            "expected the SPIRE server's address, as in `spire: {server: spire.example.com:8081}`. The agent's calls "
            "to it must bypass the proxy, which cannot start without them."
        )
        yield error("missing-setting", f"{host.path}.spire.server", message)
    own = host.settings.proxy.ports
    if host.inbound_port in (*host.tcp_ports, own.outbound, own.admin):
        message = (
            f"the proxy would take meshed traffic on port {host.inbound_port}, which has another use. Give the group "
            "a port named `linkerd-proxy`, with a free number."
        )
        yield error("proxy-port-taken", f"{host.path}.ports", message)
    if own.outbound in host.tcp_ports:
        message = f"the proxy needs port {own.outbound}. Use another one, or change proxy.ports.outbound."
        yield error("proxy-port-taken", f"{host.path}.ports", message)
    if sharing := [other for other in every if other is not host and set(other.addresses) & set(host.addresses)]:
        message = (
            f"{host} shares an address with {listed(map(str, sharing))}, and a machine runs one proxy with one "
            "identity. Declare it once, in a group that has all its ports."
        )
        yield error("shared-address", host.path, message)


def checked_bundle(settings: MeshSettings, text: str, source: str) -> str:
    """Its certificates alone. A machine that lacks a trust anchor of the settings is cut off once that one signs."""
    try:
        certificates = pki.read_certificates(text)
    except ValueError as problem:
        raise Refused([error("invalid-bundle", "", f"{source} is not a trust bundle: {problem}.")]) from None
    authority = authorities(settings)["identity"]
    anchors = [anchor_of(certificate, authority) for certificate in certificates]
    labels, fingerprints = {anchor.label for anchor in anchors}, {anchor.id for anchor in anchors}
    missing = [
        f"`{root.name}`"
        for root in authority.trust.roots
        if not (root.name in labels if root.generated else pki.fingerprints(root.pem) <= fingerprints)
    ]
    if missing:
        message = f"{source} lacks the trust anchor {listed(missing)}. Run `pulumi up`, and take the bundle after that."
        raise Refused([error("stale-bundle", "trust.roots", message)])
    return "".join(map(pki.to_pem, certificates))
