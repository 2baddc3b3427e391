"""A whole mesh: builds the other components in order."""

from typing import Any

import pulumi

from linkerd_stack.cluster.preflight.mesh import preflight
from linkerd_stack.program import SettingsInput
from linkerd_stack.program.cluster import ask_cluster
from linkerd_stack.render.parts import releases
from linkerd_stack.render.parts.cert_manager import CertManagerPart
from linkerd_stack.render.parts.cni import CniPart
from linkerd_stack.render.parts.control_plane import ControlPlanePart
from linkerd_stack.render.parts.crds import CrdsPart
from linkerd_stack.render.parts.multicluster import MulticlusterPart
from linkerd_stack.render.parts.part import Part
from linkerd_stack.render.parts.viz import VizPart

from .authority import CertificateAuthority
from .base import MeshComponent
from .cert_manager import CertManager
from .certificates import Certificates
from .cni import Cni
from .control_plane import ControlPlane
from .crds import Crds
from .external_workload_crd import ExternalWorkloadCrd
from .external_workloads import ExternalWorkloads
from .multicluster import Multicluster
from .viz import Viz
from .workloads import Workloads


class LinkerdMesh(MeshComponent):
    """A part that its own setting turns off is None. `outputs` is what the stack exports."""

    def __init__(self, name: str, settings: SettingsInput = None, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("LinkerdMesh", name, settings, opts)
        self.outputs: dict[str, Any] = {}
        self._install()
        self._add_members()
        if self.enabled:
            self.checked.require(self._preflight())
            self.outputs = self._outputs()
        self._finish(self.outputs)

    def _is_protected(self) -> bool:
        return self.settings.protect

    def _has(self, part: type[Part]) -> bool:
        return self.enabled and part(self.settings).enabled

    def _install(self) -> None:
        name, checked = self.name, self.checked
        self.namespace = self._namespace_of(ControlPlanePart, self._child(protect=self.settings.protect))
        self.cert_manager = self.crds = self.cni = self.viz = self.multicluster = None
        if self._has(CertManagerPart):
            self.cert_manager = CertManager(f"{name}-cert-manager", checked, self._child())
        if self._has(CrdsPart):
            self.crds = Crds(f"{name}-crds", checked, self._child(self.namespace))
        if self._has(CniPart):
            self.cni = Cni(f"{name}-cni", checked, self._child())

        after = (self.namespace, self.cert_manager)
        self.trust = CertificateAuthority(f"{name}-identity", checked, self._child(), after=after)
        self.webhook_trust = CertificateAuthority(
            f"{name}-webhook", checked, self._child(), authority="webhook", after=after
        )
        self.identity_issuer = Certificates(f"{name}-identity-certificates", self.trust, self._child())
        self.webhook_certificates = Certificates(f"{name}-webhook-certificates", self.webhook_trust, self._child())

        self.external_workload_crd = ExternalWorkloadCrd(
            f"{name}-external-workload-crd", checked, self._child(self.crds)
        )
        self.control_plane = ControlPlane(
            f"{name}-control-plane",
            checked,
            self._child(
                self.crds, self.external_workload_crd, self.cni, self.identity_issuer, self.webhook_certificates
            ),
            trust_bundle=self.identity_issuer.verified_bundle,
            webhook_bundle=self.webhook_certificates.verified_bundle,
        )
        if self._has(VizPart):
            self.viz = Viz(f"{name}-viz", checked, self._child(), after=(self.cert_manager, self.control_plane))
        if self._has(MulticlusterPart):
            self.multicluster = Multicluster(
                f"{name}-multicluster", checked, self._child(), after=(self.control_plane,)
            )

    def _add_members(self) -> None:
        name, checked, cluster_marker = self.name, self.checked, next(iter(self.identity_issuer.certificates), None)
        # Kept here: a child of the members would wait for the control plane, whose guards need the owner first.
        first = self._first_name() if self.enabled else pulumi.Output.from_input("")
        self.workloads = Workloads(
            f"{name}-workloads",
            checked,
            self._child(self.control_plane, self.multicluster and self.multicluster.namespace),
            cluster_marker=cluster_marker,
            first_name=pulumi.Output.concat(first, "-workloads"),
        )
        self.external_workloads = ExternalWorkloads(
            f"{name}-machines",
            checked,
            self._child(),
            cluster_marker=cluster_marker,
            first_name=pulumi.Output.concat(first, "-machines"),
            # After the workloads, whose grants must be there before a machine that denies by default.
            after=(self.control_plane, self.workloads),
        )

    @property
    def authorities(self) -> list[CertificateAuthority]:
        return [self.trust, self.webhook_trust, *([self.viz.trust] if self.viz else [])]

    async def _preflight(self) -> None:
        settings = await self.checked.resolved()
        roots = {each.authority_name: await each.known_roots() for each in self.authorities}
        declared = await self.workloads.declared()
        offers = await self.multicluster.given_offers() if self.multicluster else {}
        found = await ask_cluster(
            self, lambda cluster: preflight(cluster, settings, roots, declared(), offers), "the guards"
        )
        self.checked.report(found or ())

    def _outputs(self) -> dict[str, Any]:
        every = releases(self.checked.outline)
        return {
            "trustBundle": self.trust.bundle,
            "issuerRef": self.trust.issuer_ref,
            "roots": {each.authority_name: each.summary for each in self.authorities},
            "namespaces": {release.path: release.namespace for release in every if release.path != "crds"},
            "versions": {"linkerd": str(self.settings.version), **{release.name: release.version for release in every}},
            **(self.multicluster.outputs if self.multicluster else {}),
        }
