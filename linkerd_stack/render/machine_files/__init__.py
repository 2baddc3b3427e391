"""The files that put one machine into the mesh: its proxy's environment, its systemd units and its redirection."""

import re
import shlex
from importlib.resources import files

from linkerd_stack.render.machine_files.environment import proxy_environment
from linkerd_stack.render.machine_files.host import Host
from linkerd_stack.render.parts.control_plane import ControlPlanePart
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.machines import host_and_port

MARK = "# Written by `linkerd-stack machine`"
"""Is on the first line of each file."""


def machine_files(host: Host, bundle: str) -> dict[str, str]:
    """By their names in /etc/linkerd. The units hold nothing from the settings, so a restart needs no reload."""
    environment = "".join(f"{name}={_quoted(value)}\n" for name, value in proxy_environment(host, bundle).items())
    variables = "".join(f"{name}={shlex.quote(value)}\n" for name, value in _script_variables(host).items())
    contents = {
        "proxy.env": environment,
        "redirect.sh": f"{variables}\n{_template('redirect.sh')}",
        **{unit: _template(unit) for unit in ("linkerd-proxy.service", "linkerd-redirect.service")},
    }
    return {name: f"{MARK}. To change it, change the settings.\n{text}" for name, text in contents.items()}


def proxy_image(settings: MeshSettings) -> str:
    """The image to copy the proxy from."""
    part = ControlPlanePart(settings)
    (image,) = (each for each in part.chart_images() if each.tag_value == "proxy.image.version")
    return image.under(part.release.values)


def _template(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _quoted(value: str) -> str:
    """Within double quotes, systemd and the shell give a meaning to the same four characters."""
    return '"' + re.sub(r'["\\$`]', r"\\\g<0>", value) + '"'


def _script_variables(host: Host) -> dict[str, str]:
    spire_host, spire_port = host_and_port(host.group.spire.server or "")
    networks = sorted(set(host.settings.cluster_networks))
    return {
        "machine": str(host),
        "addresses": " ".join(host.addresses),
        "ports": " ".join(map(str, host.application_ports)),
        "networks4": " ".join(each for each in networks if ":" not in each),
        "networks6": " ".join(each for each in networks if ":" in each and host.has_ipv6),
        "spire_host": spire_host,
        "spire_port": str(spire_port),
        "spire_socket": host.group.spire.socket,
        "inbound": str(host.inbound_port),
        "outbound": str(host.settings.proxy.ports.outbound),
        "admin": str(host.settings.proxy.ports.admin),
    }
