"""The state of a mesh's certificates, rotations, pods and machines, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from linkerd_stack import pki
from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.checks.changes.snapshots import trust_snapshot
from linkerd_stack.checks.expiry import FAIL_WITHIN, ROOT_EXPIRING, WARN_WITHIN
from linkerd_stack.checks.issued import issued_problem
from linkerd_stack.cluster.live.authority import LiveAuthority, LiveCertificate
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.findings import Finding, Refused, error, warning
from linkerd_stack.operations.access import Enforcement
from linkerd_stack.operations.health import Health
from linkerd_stack.operations.links import link_rows
from linkerd_stack.operations.rotation.position import Goal, find_position, known_roots
from linkerd_stack.operations.rotation.steps import remaining_steps
from linkerd_stack.operations.staleness import stale_pods
from linkerd_stack.render.alerts import overdue_below


@dataclass(frozen=True)
class Thresholds:
    root: timedelta = FAIL_WITHIN
    issued: timedelta | None = None
    """By default, the point at which a renewal is overdue."""
    stale_pods: int | None = None
    unready_machines: int | None = None


@dataclass(frozen=True)
class CertificateRow:
    authority: str
    kind: str
    name: str
    fingerprint: str | None
    expires: datetime | None
    """The earliest end in its chain."""
    roots: list[str]
    """Those that it chains to."""
    signs: bool
    problem: str | None


@dataclass(frozen=True)
class RotationRow:
    authority: str
    phase: str
    old: str | None
    new: str | None
    steps: list[str]


@dataclass(frozen=True)
class StaleRow:
    workload: str
    pods: list[str]
    reasons: list[str]
    versions: list[str]


@dataclass
class Status:
    live: LiveMesh
    thresholds: Thresholds
    certificates: list[CertificateRow] = field(default_factory=list)
    rotations: list[RotationRow] = field(default_factory=list)
    stale: list[StaleRow] = field(default_factory=list)
    machines: int = 0
    unready_machines: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def __post_init__(self) -> None:
        for authority in self.live.authorities.values():
            self._read_authority(authority)
        self._read_pods()
        self._read_machines()
        self.health = Health(self.live)
        self.findings += self.health.findings
        self.findings += Enforcement(self.live).findings()
        self.links = link_rows(self.live)
        self.findings += [finding for row in self.links for finding in row.findings]

    @property
    def stale_count(self) -> int:
        return sum(len(row.pods) for row in self.stale)

    def _read_authority(self, live: LiveAuthority) -> None:
        authority = live.authority
        if not live.certificates:
            message = f"the cluster has no bundle for the {authority.name} authority. Run `pulumi up`."
            self.findings.append(error("no-bundle", authority.path, message))
        known = {anchor.id: str(anchor) for anchor in trust_snapshot(authority, known_roots(live)).anchors}
        names = {each.id: known.get(each.id, each.label) for each in (live.snapshot.anchors if live.snapshot else ())}
        issued = [self._issued_row(live, certificate, names) for certificate in live.certificates]
        signing = {anchor.id for anchor in live.snapshot.signers} if live.snapshot else set()
        for fingerprint, root in live.roots.items():
            end = root.not_valid_after_utc
            problem = "has expired" if end <= self.live.now else None
            row = CertificateRow(
                authority.name, "root", names[fingerprint], fingerprint, end, [], fingerprint in signing, problem
            )
            self.certificates.append(row)
            self.findings += self._root_findings(authority.path, row, end)
        self.certificates += issued
        if live.snapshot:
            self._read_rotation(live)

    def _root_findings(self, path: str, row: CertificateRow, end: datetime) -> Iterator[Finding]:
        """Only a root that signs can take the mesh down."""
        left = end - self.live.now
        fix = "Run `linkerd-stack rotate`." if row.signs else "Remove it once nothing needs it."
        if row.problem:
            message = f"root `{row.name}` expired on {end:%Y-%m-%d}. {fix}"
            yield error("signer-expired", path, message) if row.signs else warning("root-expired", path, message)
        elif left <= max(WARN_WITHIN, self.thresholds.root):
            message = f"root `{row.name}` expires on {end:%Y-%m-%d}, in {time_left(left)}. {fix}"
            yield (error if row.signs and left <= self.thresholds.root else warning)(ROOT_EXPIRING, path, message)

    def _issued_row(self, live: LiveAuthority, certificate: LiveCertificate, names: dict[str, str]) -> CertificateRow:
        authority, issued = live.authority, certificate.issued
        text = certificate.stored.chain if certificate.stored else ""
        chain = pki.readable_certificates(text)
        path = pki.verified_path(chain, certificate.bundle)
        # A chart's own certificate is its whole bundle.
        own = bool(chain) and chain[0] in certificate.bundle and not pki.is_ca(chain[0])
        end = pki.earliest_expiry(path or chain) if chain else None
        problem = None if own else issued_problem(issued, text, pki.bundle(map(pki.to_pem, certificate.bundle)))
        if own and end and end <= self.live.now:
            problem = "has expired"
        secret = f"the certificate in the Secret {live.namespace}/{issued.secret_name}"
        limit = self.thresholds.issued
        limit = overdue_below(authority.trust.renew_before) if limit is None else limit
        if problem:
            self.findings.append(error("issued-certificate", authority.path, f"{secret} {problem}."))
        elif end and end - self.live.now <= limit:
            message = f"{secret} has a chain that ends in {time_left(end - self.live.now)}. See why it was not renewed."
            self.findings.append(error("certificate-expiring", authority.path, message))
        roots = [names[pki.fingerprint(root)] for root in path[-1:]]
        kind, fingerprint = "issuer" if issued.is_ca else "webhook", pki.fingerprint(chain[0]) if chain else None
        return CertificateRow(authority.name, kind, issued.name, fingerprint, end, roots, False, problem)

    def _read_rotation(self, live: LiveAuthority) -> None:
        name = live.authority.name
        try:
            at = find_position(self.live, Goal(name))
        except Refused as unclear:
            self.rotations.append(RotationRow(name, "unclear", None, None, [unclear.findings[0].message]))
            return
        if at.is_own and not at.is_start and at.action != "done":
            steps = remaining_steps(self.live.settings, live.authority, at)
            self.rotations.append(RotationRow(name, at.phase, at.old, at.new, steps))

    def _read_pods(self) -> None:
        rows: dict[str, StaleRow] = {}
        for each in stale_pods(self.live):
            row = rows.setdefault(each.pod.workload, StaleRow(each.pod.workload, [], [], []))
            row.pods.append(each.pod.name)
            row.reasons[:] = sorted({*row.reasons, *each.reasons})
            row.versions[:] = sorted({*row.versions, each.pod.version} - {""})
        self.stale = [rows[workload] for workload in sorted(rows)]
        if self.stale:
            reasons = listed(reason for row in self.stale for reason in row.reasons)
            message = f"{self.stale_count} pods are stale ({reasons}). Run `linkerd-stack restart`."
            self.findings.append(_counted("stale-pods", self.stale_count, self.thresholds.stale_pods, message))
        side = self.live.authorities["identity"].snapshot
        signing = side.signing[0] if side else frozenset()
        if cut_off := listed(
            pod.workload for pod in self.live.proxies if signing and pod.trusts and pod.trusts.isdisjoint(signing)
        ):
            message = f"these do not trust the root that signs, so their traffic fails: {cut_off}. Restart them now."
            self.findings.append(error("signer-not-trusted", "trust.signer", message))

    def _read_machines(self) -> None:
        machines = self.live.cluster.machines
        self.machines, self.unready_machines = len(machines), [name for name, ready in machines.items() if not ready]
        if unready := self.unready_machines:
            message = f"{len(unready)} machines are not ready: {listed(unready)}."
            self.findings.append(
                _counted("machines-not-ready", len(unready), self.thresholds.unready_machines, message)
            )


def _counted(code: str, count: int, most: int | None, message: str) -> Finding:
    return (error if most is not None and count > most else warning)(code, "", message)


def time_left(left: timedelta) -> str:
    minutes = int(left.total_seconds() // 60)
    return f"{left.days}d" if left.days >= 3 else f"{minutes // 60}h" if minutes >= 120 else f"{minutes}m"
