"""An adoption: worked out with no write anywhere, and then carried out in steps that can each be made again."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from linkerd_stack.adopt import external_bundle, stack_file
from linkerd_stack.adopt.changes import Change, changes
from linkerd_stack.adopt.hand_over import hand_over
from linkerd_stack.adopt.inventory import Inventory, obstacles, take_inventory
from linkerd_stack.adopt.pulumi_state import root_entries, state_obstacles, with_adopted, with_binding
from linkerd_stack.adopt.running import check_adoptable, helm_origin, read_mesh
from linkerd_stack.adopt.settings import adopted_settings
from linkerd_stack.adopt.state import StateResource
from linkerd_stack.adopt.terraform import TerraformMesh, resources_to_forget
from linkerd_stack.automation import PulumiStack
from linkerd_stack.checks.review import PROGRAM_FAILED, Review, for_deployment, review_config
from linkerd_stack.cluster.client.cluster_identity import access_to
from linkerd_stack.cluster.client.endpoint import find_endpoint
from linkerd_stack.cluster.client.http import Client
from linkerd_stack.cluster.client.kubeconfig import ClusterConfig
from linkerd_stack.cluster.live.helm import InstalledRelease
from linkerd_stack.cluster.live.installation import secret_source
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.findings import Finding, Refused, error, errors_in
from linkerd_stack.own_program.review import meshes_of
from linkerd_stack.render.objects import Reference
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.config import NAMESPACE, Config
from linkerd_stack.settings.extends import with_shared_files
from linkerd_stack.settings.files import files_in
from linkerd_stack.settings.stack_file import StackFile, read_stack_file, refuse_to_edit_shared
from linkerd_stack.testing import run_stack

_PROVIDER_SETTINGS = ("kubernetes:kubeconfig", "kubernetes:context", "kubernetes:cluster")


@dataclass
class Plan:
    findings: list[Finding] = field(default_factory=list)
    added: dict[str, Any] = field(default_factory=dict)
    """The settings that the stack file gets, by full key."""
    inventory: Inventory | None = None
    """None where there is nothing to take over: a stack has the mesh already, or a finding is an error."""
    changes: list[Change] = field(default_factory=list)
    left_releases: list[InstalledRelease] = field(default_factory=list)
    left_objects: list[Reference] = field(default_factory=list)
    released: list[StateResource] = field(default_factory=list)
    """What Terraform must forget."""


class Adoption:
    """Of the mesh in a Terraform state or, with none, of the one that plain Helm installed. Raises Refused."""

    def __init__(self, name: str, file: str, terraform: TerraformMesh | None, context: str | None) -> None:
        self._stack, self._terraform, self._read = PulumiStack(name, file), terraform, files_in(Path())
        self._stack_name = name.rpartition("/")[2]
        self._file = read_stack_file(file, stack_file.may_be_missing(Path(file), self._read))
        _refuse_errors(map(self._file.locate, self._file.findings))
        self._stack.enter_environment(self._file.environment)
        is_hidden = self._file.imports_environment or self._file.config.secret_keys & set(_PROVIDER_SETTINGS)
        self._existing = self._stack.config() if is_hidden else self._file.config
        self._merged = with_shared_files(self._existing, self._read)
        _refuse_errors(map(self._file.locate, self._merged.findings))
        refuse_to_edit_shared(file, self._read)
        _refuse_errors(_about_the_program(replace(self._file, config=self._existing)))
        target, self._pinned_context = _cluster(self._existing, context)
        self.client = Client(target)
        self._cluster = ClusterSnapshot(self.client)
        self._origin = terraform.origin if terraform else helm_origin(self._cluster)
        self.mesh = read_mesh(self._cluster, self._origin)
        _refuse_errors(terraform.differences(self.mesh, self._cluster) if terraform else ())

    def plan(self, *, keep_settings: bool = False) -> Plan:
        if self.mesh.is_managed:
            return Plan(released=resources_to_forget(self._terraform, set()) if self._terraform else [])
        check_adoptable(self.mesh)
        adopted = adopted_settings(self.mesh, self._origin, lambda *secret: secret_source(self._cluster, *secret))
        added = stack_file.additions(self._merged.config, adopted, self._pinned_context)
        if not keep_settings:
            added |= stack_file.overrides(self._merged, adopted, self._read)
            conflicts = stack_file.conflicts(self._merged.config, adopted, self._read)
            _refuse_errors(self._file.locate(each) for each in conflicts if f"{NAMESPACE}:{each.path}" not in added)
        try:
            settings, findings, inventory = self._survey(stack_file.config_with(self._existing, added))
        except Refused as refused:
            return Plan(refused.findings, added)
        taken = {found.reference for found in inventory.objects}
        released = resources_to_forget(self._terraform, taken) if self._terraform else []
        taken_releases = [found.live for found in inventory.releases]
        return Plan(
            findings=findings,
            added=added,
            inventory=inventory,
            changes=list(changes(inventory, settings, self._origin, self.mesh.roots)),
            left_releases=[release for release in self.mesh.releases.values() if release not in taken_releases],
            left_objects=[each.object for each in released if each.object and each.object not in taken],
            released=released,
        )

    def carry_out(self, plan: Plan) -> None:
        """The state comes last, so that a stack never manages what Terraform still has a hold on."""
        assert plan.inventory
        stack = self._stack
        stack.create_if_missing()
        stack.record_secrets_provider()
        _refuse_errors(state_obstacles(stack.export(), plan.inventory))
        if plan.added:
            stack_file.write(stack, Path(self._file.path), plan.added)
        # Again, with what Pulumi really reads: the file as written, and secrets that were in it before.
        config = stack.config()
        _, _, inventory = self._survey(config)
        base = root_entries(self._file.project, self._stack_name, config)
        state = with_binding(with_adopted(stack.export(), base, inventory), base[1], inventory, access_to(self.client))
        hand_over(inventory, self.mesh, plan.left_objects, self._cluster)
        stack.import_state(state)

    def _survey(self, config: Config) -> tuple[MeshSettings, list[Finding], Inventory]:
        review = review_config(config, self._read)
        findings = for_deployment(review.findings)
        _refuse_errors(findings)
        # URNs have the stack's name in them, whatever its file is called.
        deployment = run_stack(replace(self._file, path=f"Pulumi.{self._stack_name}.yaml", config=config))
        inventory = take_inventory(deployment, self.mesh, self._cluster)
        mesh, cluster = self.mesh, self._cluster
        _refuse_errors([*obstacles(inventory, mesh, cluster), *external_bundle.obstacles(mesh, cluster)])
        return review.settings, findings, inventory


def _about_the_program(file: StackFile) -> Iterator[Finding]:
    """The running mesh's settings go into the stack file, so the program must take them from there."""
    for review in meshes_of(Review(MeshSettings(), [], file)).values():
        yield from (replace(each, severity="error") for each in review.findings if each.code == PROGRAM_FAILED)
        if review.in_code:
            message = (
                f"the mesh's settings are in code, so the program would ignore what `adopt` writes to {file.path}. "
                "Pass `stack_settings()` to the component. You can move the settings into code after `pulumi up`."
            )
            yield Finding("settings-in-code", "error", "", message, review.in_code.file)


def _cluster(config: Config, context: str | None) -> tuple[ClusterConfig, str | None]:
    """The stack's cluster, and the context to write down if its file names none."""
    target = ClusterConfig(*(config.values.get(key) or None for key in _PROVIDER_SETTINGS))
    if context and target.context not in (None, context):
        message = (
            f"the stack goes to the context {target.context}, not to {context}. Drop --context, or use a new stack."
        )
        raise Refused([error("settings-exist", "kubernetes:context", message)])
    # Inside a pod there may be no kubeconfig, and so no context.
    if not (context or target.context or target.kubeconfig or "KUBERNETES_SERVICE_HOST" in os.environ):
        context = find_endpoint(target).context
    return (target, None) if target.context else (replace(target, context=context), context)


def _refuse_errors(findings: Iterable[Finding]) -> None:
    if errors_in(findings := list(findings)):
        raise Refused(findings)
