"""Pulumi component resources for Linkerd. The wheel ships this package as `linkerd_stack.components`."""

from .authority import CertificateAuthority
from .cert_manager import CertManager
from .certificates import Certificates
from .cluster_link import ClusterLink
from .cni import Cni
from .control_plane import ControlPlane
from .crds import Crds
from .external_workload_crd import ExternalWorkloadCrd
from .external_workloads import ExternalWorkloads
from .mesh import LinkerdMesh
from .multicluster import Multicluster
from .viz import Viz
from .workloads import Workloads

__all__ = [
    "CertManager",
    "CertificateAuthority",
    "Certificates",
    "ClusterLink",
    "Cni",
    "ControlPlane",
    "Crds",
    "ExternalWorkloadCrd",
    "ExternalWorkloads",
    "LinkerdMesh",
    "Multicluster",
    "Viz",
    "Workloads",
]
