from mesh import build

from linkerd_stack.testing import run_program


def test_the_mesh_is_highly_available_and_protected():
    deployment = run_program(build, {"platform:context": "prod"}, project="platform")

    control_plane = deployment.releases["linkerd-control-plane"]
    assert control_plane.protect
    assert control_plane.inputs["values"]["controllerReplicas"] == 3
    assert deployment.comes_before(deployment.releases["cert-manager"], control_plane)
    assert deployment.outputs["trustBundle"].startswith("-----BEGIN CERTIFICATE-----")
