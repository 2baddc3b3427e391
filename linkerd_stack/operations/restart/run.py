"""Restarts stale workloads: identity first, then the rest of the control plane, then everything else."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache

from linkerd_stack.checks.changes.objections import listed
from linkerd_stack.checks.changes.old_roots import HANDOVER
from linkerd_stack.checks.issued import issued_problem
from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.live.drift import Drift
from linkerd_stack.cluster.live.mesh import LiveMesh
from linkerd_stack.cluster.live.owners import Owners, Workload
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.writes.openings import close_openings, hold_open
from linkerd_stack.cluster.writes.rollouts import Rollout, rolling_control_plane
from linkerd_stack.findings import Finding, Refused, error
from linkerd_stack.operations.restart.candidates import Candidate, Scope, Stage, candidates_of
from linkerd_stack.operations.restart.options import RestartOptions
from linkerd_stack.operations.restart.plan import Plan, plan_for
from linkerd_stack.operations.restart.schedule import in_groups, run_all
from linkerd_stack.operations.staleness import StalePod, running_mesh, stale_pods
from linkerd_stack.render.traits.policies import server_api_version
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.declared import workload_types
from linkerd_stack.settings.types import format_duration

_TIMESTAMP_SECONDS = 1.1


@dataclass
class Restart:
    client: Client
    settings: MeshSettings
    options: RestartOptions = field(default_factory=RestartOptions)
    scope: Scope = field(default_factory=Scope)
    restarted: list[Workload] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._owners = Owners(self.client, workload_types(self.settings).values())

    def run(self) -> list[Candidate]:
        """Returns what is still stale. Raises Refused if a workload does not become healthy."""
        self.wait_for_control_plane()
        # A new pod counts as drained only if it is younger than the new certificate, in whole seconds.
        provable_from = time.monotonic() + _TIMESTAMP_SECONDS
        plan = self.plan(live := running_mesh(self.client, self.settings))
        for stage in Stage:
            if able := plan.waits_for(stage):
                _refuse_bad_issuer(live)
                if any("certificate" in each.reasons for each in able):
                    time.sleep(max(0, provable_from - time.monotonic()))
                if stage == Stage.WORKLOADS and plan.openings:
                    self.options.say(plan.about_openings)
                    hold_open(live.cluster, plan.openings, server_api_version(self.settings))
                self._restart_all(stage, able)
            if stage == Stage.IDENTITY and self.scope.authority in (None, "identity"):
                # And then only if no old identity pod can have served it.
                provable_from = time.monotonic() + HANDOVER.total_seconds() + _TIMESTAMP_SECONDS
            if able:
                # Anew: whatever started before identity had rolled may hold an old certificate.
                plan = self.plan(live := running_mesh(self.client, self.settings))
        return [each for each in plan.candidates if each.reasons or each.obstacle]

    def plan(self, live: LiveMesh) -> Plan:
        stale = stale_pods(live, self.scope.authority)
        if self.scope.fresh_too:
            stale += [StalePod(pod) for pod in live.proxies if not pod.component]
        found = candidates_of(stale, self._owners, self.scope)
        return Plan(found) if self.scope.authority else plan_for(found, Drift.of(live))

    def close_openings(self) -> list[Finding]:
        """Those of this run, and of an earlier one that was stopped."""

        @cache
        def not_restarted() -> set[str]:
            return {each.group.workload for each in Drift.of(running_mesh(self.client, self.settings)).pods}

        if kept := close_openings(ClusterSnapshot(self.client), not_restarted):
            message = (
                f"anyone can still call {listed(kept)}, because closing these ports now would deny callers. The next "
                "`linkerd-stack restart` closes them, once the workloads that call each other have all restarted."
            )
            return [error("ports-held-open", "", message)]
        return []

    def workload_names(self, live: LiveMesh) -> set[str]:
        pods = [*live.proxies, *(each.pod for each in Drift.of(live).pods)]
        return set(map(str, self._owners.workloads_of(pods)))

    def waves(self, plan: Plan) -> list[list[Candidate]]:
        """The order, for a dry run. A real run does not wait for a whole group."""
        return [group for stage in Stage for group in in_groups(plan.waits_for(stage), self._limit(stage))]

    def wait_for_control_plane(self) -> None:
        namespace = running_mesh(self.client, self.settings).namespace
        if rolling := self.options.wait(lambda: rolling_control_plane(self.client, namespace)):
            raise self._stop("control-plane-unhealthy", f"the control plane has not rolled out: {listed(rolling)}")

    def _limit(self, stage: Stage) -> int:
        return self.options.wave_size if stage == Stage.WORKLOADS else 1

    def _restart_all(self, stage: Stage, waits_for: Mapping[Candidate, Collection[Candidate]]) -> None:
        healthy: list[Candidate] = []
        with self.options.progress(stage.value, len(waits_for)) as report:

            def restart(each: Candidate) -> None:
                self._restart(each, lambda line: report(line, len(healthy)))
                healthy.append(each)
                report(f"{each.workload} is healthy", len(healthy))

            failures = run_all(waits_for, self._limit(stage), restart)
        if failures:
            raise Refused(list(dict.fromkeys(finding for each in failures for finding in findings_of(each))))

    def _restart(self, each: Candidate, say: Callable[[str], None]) -> None:
        rollout, workload = Rollout(self._owners, each.workload), each.workload
        # With failurePolicy Ignore, a pod that starts while the injector is down silently leaves the mesh.
        if each.gets_a_proxy and self.options.wait(
            lambda: ["the proxy injector"] if rollout.would_be_meshed() is False else [], say
        ):
            raise self._stop("injector-down", f"the proxy injector would give no proxy to {workload}")
        say(f"restarting {each}")
        rollout.start()
        self.restarted.append(workload)

        def pending() -> list[str]:
            problem = rollout.unhealthy(meshed=each.gets_a_proxy)
            return [f"{workload} ({problem})"] if problem else []

        if unhealthy := self.options.wait(pending, say):
            raise self._stop("wave-unhealthy", f"this workload is not healthy: {listed(unhealthy)}")

    def _stop(self, code: str, problem: str) -> Refused:
        waited = format_duration(self.options.timeout)
        return Refused([error(code, "", f"after {waited}, {problem}. Nothing more was started. Fix it and run again.")])


def findings_of(failure: Exception) -> list[Finding]:
    if isinstance(failure, ClusterError):
        return [failure.finding()]
    if isinstance(failure, Refused):
        return list(failure.findings)
    raise failure


def _refuse_bad_issuer(live: LiveMesh) -> None:
    for each in live.authorities["identity"].certificates:
        if problem := issued_problem(each.issued, each.stored.chain if each.stored else "", live.bundle):
            message = f"the identity issuer {problem}, so no restarted pod could start. See `linkerd-stack status`."
            raise Refused([error("issued-certificate", "trust.signer", message)])
