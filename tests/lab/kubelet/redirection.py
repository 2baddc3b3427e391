"""Which of a pod's connections go through its proxy: what `linkerd-init`, or else linkerd-cni, would set up."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise

# Every process runs as root, to read root's files. Those that the rules let past run in this group.
EXEMPT_GROUP = 2102

# The defaults of the CNI's chart, for a mesh that expects a CNI and has none.
_CNI_DEFAULTS = {
    "incoming-proxy-port": 4143,
    "outgoing-proxy-port": 4140,
    "proxy-uid": 2102,
    "inbound-ports-to-ignore": ["4191", "4190"],
}
_CNI_ANNOTATIONS = {
    "skip-inbound-ports": "inbound-ports-to-ignore",
    "skip-outbound-ports": "outbound-ports-to-ignore",
    "skip-subnets": "subnets-to-ignore",
    "proxy-uid": "proxy-uid",
    "proxy-gid": "proxy-gid",
}


@dataclass(frozen=True)
class Redirection:
    options: dict[str, str]
    """By the names of `linkerd-init`'s flags, which the CNI's configuration shares."""

    @classmethod
    def of(cls, pod, node):
        for container in pod["spec"].get("initContainers", []):
            if container["name"] == "linkerd-init":
                return cls({flag[2:]: value for flag, value in pairwise(container["args"]) if flag.startswith("--")})
        return cls(_cni_options(pod, node))

    def exempts(self, security_context):
        """Whether a container runs as the proxy's user or group, so that its calls go out directly."""
        return any(
            security_context.get(field) and str(security_context[field]) == self.options.get(option)
            for field, option in (("runAsUser", "proxy-uid"), ("runAsGroup", "proxy-gid"))
        )

    def nat_rules(self, api_server):
        return [
            *(f"PREROUTING -p tcp --dport {ports} -j RETURN" for ports in self._skipped("inbound")),
            *(f"PREROUTING -s {subnet} -j RETURN" for subnet in self._matching("subnets-to-ignore", r"[\d.]+/\d+")),
            f"PREROUTING -p tcp -j REDIRECT --to-ports {self.options['incoming-proxy-port']}",
            f"OUTPUT -m owner --gid-owner {EXEMPT_GROUP} -j RETURN",
            "OUTPUT -o lo -j RETURN",
            # The API server, which is not on the ports that the control plane skips for it.
            f"OUTPUT -d {api_server} -j RETURN",
            *(f"OUTPUT -p tcp --dport {ports} -j RETURN" for ports in self._skipped("outbound")),
            f"OUTPUT -p tcp -j REDIRECT --to-ports {self.options['outgoing-proxy-port']}",
        ]

    def _skipped(self, direction):
        return [ports.replace("-", ":") for ports in self._matching(f"{direction}-ports-to-ignore", r"\d+(-\d+)?")]

    def _matching(self, option, pattern):
        items = map(str.strip, self.options.get(option, "").split(","))
        return [item for item in items if re.fullmatch(pattern, item)]


def _cni_options(pod, node):
    """An annotation of the pod, or else of its namespace, replaces the CNI's own value. Inbound ports add to it."""
    installed = (
        json.loads(each["data"]["cni_network_config"])["linkerd"]
        for each in node.config_maps.all()
        if each["metadata"]["name"] == "linkerd-cni-config"
    )
    options = {
        name: ",".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in next(installed, _CNI_DEFAULTS).items()
    }
    namespace = node.api.call("GET", f"/api/v1/namespaces/{pod['metadata']['namespace']}")
    for annotation, option in _CNI_ANNOTATIONS.items():
        values = (
            each["metadata"].get("annotations", {}).get(f"config.linkerd.io/{annotation}") for each in (pod, namespace)
        )
        if value := next(filter(None, values), None):
            options[option] = f"{options[option]},{value}" if annotation == "skip-inbound-ports" else value
    return options
