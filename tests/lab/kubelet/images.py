"""Which program stands for which image. Pods with none of these images are left to kwok."""

import re
import sys
from pathlib import Path

APPLICATION = "lab.invalid/app"
RUN_APPLICATION = [sys.executable, "-IS", str(Path(__file__).with_name("application.py"))]
PROXY = "linkerd/proxy"
# The multicluster gateway's one container. Nothing stands for it, but its pod must run for its proxy to.
PAUSE = "pause"
CERT_MANAGER = {
    f"jetstack/cert-manager-{part}": f"cert-manager-{part}"
    for part in ("controller", "webhook", "cainjector", "startupapicheck")
}
CONTROLLERS = {
    "linkerd/controller": "linkerd-controller",
    "linkerd/policy-controller": "linkerd-policy-controller",
}
PROGRAMS = CERT_MANAGER | CONTROLLERS | {PROXY: "linkerd2-proxy"}


def pod_pattern(images):
    """Matches the images that make a pod the stand-in's. A proxy alone does not."""
    names = "|".join(image for image in images if image != PROXY) or "nothing"
    return f"(^|/)({names})([:@]|$)"


def image_of(container):
    """The last two parts of the image's name, which a mirror keeps."""
    return re.split("[:@]", "/".join(container["image"].split("/")[-2:]))[0]


def entrypoint(container, images):
    """The command that runs a container, or None if it is only reported as running."""
    image = image_of(container)
    # The heartbeat's one job is to call linkerd.io.
    if image not in images or container.get("args", [])[:1] == ["heartbeat"]:
        return None
    if image == APPLICATION:
        ports = container.get("ports", [])
        return [
            *RUN_APPLICATION,
            *(f"{'grpc:' * (each.get('name') == 'grpc')}{each['containerPort']}" for each in ports),
        ]
    if command := container.get("command"):
        # Other commands in the proxy's image set up or check the network, which the lab does.
        return None if image == PROXY else [Path(command[0]).name, *command[1:]]
    return [PROGRAMS[image]]
