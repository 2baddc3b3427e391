"""Where a rotation stands. Nothing records that: it follows from the stack file and the cluster."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple, NoReturn

from linkerd_stack import pki
from linkerd_stack.checks.changes.objections import judge, listed
from linkerd_stack.checks.changes.snapshots import TrustSnapshot, names, trust_snapshot
from linkerd_stack.checks.changes.trust_change import TrustChange
from linkerd_stack.checks.guards.linked_trust import SIGNER_NOT_TRUSTED
from linkerd_stack.checks.guards.trust import trust_objections
from linkerd_stack.cluster.live.authority import LiveAuthority
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.findings import Finding, Refused, error, errors_in, warning
from linkerd_stack.settings.authorities import AuthorityName
from linkerd_stack.settings.trust import Root

Phase = Literal["trust", "sign", "retire"]
Action = Literal["edit", "up", "restart", "follow", "done"]
"""`follow`: the next step is in the linked clusters."""

STALE_PODS = "stale-bundle"
LAG_CODES = ("signer-not-trusted", "root-in-use", STALE_PODS)
"""The findings that a restart answers."""

_NOT_YET = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Goal:
    authority: AuthorityName = "identity"
    to: str | None = None
    reverse: bool = False


class SharedRoot(NamedTuple):
    """One that a linked cluster signs with too."""

    cluster: str
    pem: str


@dataclass(frozen=True)
class Position:
    """The step that comes next."""

    phase: Phase
    action: Action
    old: str | None
    new: str
    findings: list[Finding] = field(default_factory=list)
    """What the guards say of that step."""
    expired: bool = False
    """Whether the signer has expired, so that the new root signs at once."""
    applied: bool = True
    """Whether the cluster has the roots and the signer that the file has."""
    shared: SharedRoot | None = None
    """The old root, if it has to stay trusted."""
    is_own: bool = True
    """False if all that is left to apply is a linked cluster's new root."""

    @property
    def lags(self) -> bool:
        return any(finding.code in LAG_CODES for finding in self.findings)

    @property
    def is_start(self) -> bool:
        return (self.phase, self.action) == ("trust", "edit")


def known_roots(live: LiveAuthority) -> dict[str, str]:
    """The PEM of each generated root that the cluster has. Its certificate bears its name."""
    supplied = trust_snapshot(live.authority, {}).ids
    anchors = [anchor for anchor in (live.snapshot.anchors if live.snapshot else ()) if anchor.id not in supplied]
    signing = {anchor.id for anchor in live.snapshot.signers} if live.snapshot else set()
    found: dict[str, str] = {}
    for root in (root for root in live.authority.trust.roots if root.generated):
        alike = [anchor.id for anchor in anchors if anchor.label == root.name]
        # A linked cluster's root may bear the same name. Only this cluster's own signs here, or is in a Secret here.
        alike = [each for each in alike if each in signing] or alike
        if len(alike) > 1 and (stored := live.stored(live.authority.secret_name(root))):
            alike = [each for each in alike if each in pki.fingerprints(stored.chain)]
        if alike:
            found[root.name] = pki.to_pem(live.roots[alike[-1]])
    return found


def find_position(live: LiveMesh, goal: Goal) -> Position:
    """Raises Refused where the roots show no single rotation."""
    survey = _Survey(live, goal)
    return replace(survey.position(), applied=survey.applied)


class _Survey:
    def __init__(self, live: LiveMesh, goal: Goal) -> None:
        self.live, self.goal = live, goal
        self.cluster = live.authorities[goal.authority]
        self.authority = authority = self.cluster.authority
        if not self.cluster.snapshot:
            self._refuse("no-mesh", "the cluster has none of this authority's roots. Run `pulumi up` first.")
        assert authority.signer
        self.signer = authority.signer
        self.able = [root for root in authority.trust.roots if authority.can_sign(root)]
        self.pems = known_roots(self.cluster)
        self.change = TrustChange(self.cluster.snapshot, trust_snapshot(authority, self.pems), live.now)
        bundles_agree = all(each.trusted == self.change.after.ids for each in self.cluster.rooted)
        self.applied = bundles_agree and not self.change.changes_anything

    def position(self) -> Position:
        named = {root.name for root in self.able} | {self.goal.to or self.signer.name}
        if any(root.name == self.goal.to and root not in self.able for root in self.authority.trust.roots):
            self._refuse("no-signer", f"root `{self.goal.to}` is only trusted. Give it a key, a Secret or an issuer.")
        if len(named) > 2:
            self._refuse(
                "rotation-unclear", f"a rotation is between two roots, but here are {listed(named)}. Keep two."
            )
        return self._between(*self._direction()) if len(self.able) == 2 else self._with_one_root()

    def _direction(self) -> tuple[Root, Root]:
        first, second = self.able
        if self.goal.to:
            return (first, second) if second.name == self.goal.to else (second, first)
        starts = {anchor.name: anchor.starts or _NOT_YET for anchor in reversed(self.change.after.anchors)}
        if starts[first.name] > starts[second.name]:
            message = f"`{second.name}` is listed last but `{first.name}` is newer. Name the root to keep with --to."
            self._refuse("rotation-unclear", message)
        return (second, first) if self.goal.reverse else (first, second)

    def _between(self, old: Root, new: Root) -> Position:
        def at(phase: Phase, action: Action, findings: list[Finding]) -> Position:
            return Position(phase, action, old.name, new.name, findings)

        if self.signer is old:
            if self.change.replaces_expired_signer:
                return replace(at("sign", "edit", []), expired=True)
            if not self.applied:
                return at("trust", "up", self._gate(self.change.after))
            findings = self._gate(self._with(signer=new.name))
            if _refuses_for_lag(findings):
                return at("trust", "restart", findings)
            waits = any(each.code == SIGNER_NOT_TRUSTED for each in errors_in(findings))
            return at("trust", "follow", findings) if waits else at("sign", "edit", findings)
        never_added = any(anchor.name == old.name for anchor in self.change.added) and not self.change.moves_signer
        if not self.applied and not never_added:
            return at("sign", "up", self._gate(self.change.after))
        remaining = tuple(root for root in self.authority.trust.roots if root is not old)
        findings = self._gate(self._with(roots=remaining))
        if shared := self._shared(old):
            # It stays in the bundle. But the linked cluster can drop it later only if nothing here needs it.
            findings = [each for each in findings if each.code in LAG_CODES]
        if _refuses_for_lag(findings):
            return replace(at("sign", "restart", findings), shared=shared)
        return replace(at("retire", "edit", findings + self._cut_off()), shared=shared)

    def _shared(self, root: Root) -> SharedRoot | None:
        anchors = [
            each for each in self.change.after.anchors if each.name == root.name and each.id in self.cluster.roots
        ]
        in_date = [each for each in anchors if not each.has_expired(self.live.now)]
        if self.goal.authority == "identity" and in_date and (cluster := self.live.linked.signing_with(in_date)):
            return SharedRoot(cluster, "".join(pki.to_pem(self.cluster.roots[each.id]) for each in anchors))
        return None

    def _with_one_root(self) -> Position:
        goal, signer, leaving = self.goal, self.signer, self.change.leaving
        if goal.reverse and any(self._is_older_than_signer(anchor.starts) for anchor in leaving):
            message = f"{names(leaving)} has left the stack file. To go back, restore it there before any `pulumi up`."
            self._refuse("rotation-unclear", message)
        if not self.applied:
            is_own = bool(leaving) or self.change.moves_signer or not all(each.cluster for each in self.change.added)
            return Position("retire", "up", None, signer.name, self._gate(self.change.after), is_own=is_own)
        if shared := self._copy_with_a_key():
            return Position("retire", "up", None, signer.name, shared=shared)
        proxies = self.live.proxies if goal.authority == "identity" else []
        behind = listed(pod.workload for pod in proxies if pod.trusts - self.live.anchors)
        if behind and goal.to in (None, signer.name):
            message = f"these still trust a root that has been retired: {behind}. Run `linkerd-stack restart`."
            return Position("retire", "restart", None, signer.name, [error(STALE_PODS, self.authority.path, message)])
        new = goal.to or f"root-{self.live.now:%Y%m%d}"
        if goal.reverse or new == signer.name:
            return Position("retire", "done", None, signer.name)
        findings = []
        if not goal.to and (signer.secret_name or signer.issuer_ref):
            message = (
                f"the stack holds no key for `{signer.name}`, and would for a generated root. Add your next root to "
                "`roots` and keep `signer` as it is, or name one to generate with --to."
            )
            findings.append(error("root-needed", f"{self.authority.path}.roots", message))
        return Position("trust", "edit", signer.name, new, findings, self.change.replaces_expired_signer)

    def _copy_with_a_key(self) -> SharedRoot | None:
        """A shared root has stopped signing in the file. That changes no bundle, so only its Secret shows the `up`."""
        for root in filter(self.authority.is_copy, self.authority.trust.roots):
            earlier = Root.model_construct(name=root.name.removeprefix(f"{root.cluster}-"))
            stored = self.cluster.stored(self.authority.secret_name(earlier))
            if stored and pki.fingerprints(stored.chain) & pki.fingerprints(root.pem):
                return SharedRoot(str(root.cluster), stored.chain)
        return None

    def _is_older_than_signer(self, start: datetime | None) -> bool:
        return all((start or _NOT_YET) <= (anchor.starts or _NOT_YET) for anchor in self.change.after.signers)

    def _cut_off(self) -> list[Finding]:
        """After an expired signer was replaced, or a guard was passed."""
        proxies = self.live.proxies if self.goal.authority == "identity" else []
        lagging = listed(pod.workload for pod in proxies if pod.trusts.isdisjoint(self.change.after.signing[0]))
        message = f"these do not trust the signer: {lagging}. Run `linkerd-stack restart` now."
        return [warning(STALE_PODS, self.authority.path, message)] if lagging else []

    def _with(self, **changes: object) -> TrustSnapshot:
        return trust_snapshot(replace(self.authority, trust=self.authority.trust.model_copy(update=changes)), self.pems)

    def _gate(self, after: TrustSnapshot) -> list[Finding]:
        """What `pulumi up` would say."""
        return judge(trust_objections(self.live, self.goal.authority, after), self.live.settings.acknowledge)

    def _refuse(self, code: str, message: str) -> NoReturn:
        raise Refused([error(code, f"{self.authority.path}.roots", message)])


def _refuses_for_lag(findings: list[Finding]) -> bool:
    return any(finding.code in LAG_CODES and finding.severity == "error" for finding in findings)
