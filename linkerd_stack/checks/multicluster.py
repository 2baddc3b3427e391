"""One stack's own settings for links."""

from collections.abc import Iterator

from linkerd_stack.findings import Finding, did_you_mean, error
from linkerd_stack.render.links import Offer, output_name
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.multicluster import Link


def check(settings: MeshSettings) -> Iterator[Finding]:
    own = settings.multicluster
    if not own.enabled:
        if (own.links or own.gateway.enabled) and "enabled" not in own.model_fields_set:
            message = "this does nothing while the extension is off. Set multicluster.enabled to true."
            yield error("setting-has-no-effect", f"multicluster.{'links' if own.links else 'gateway'}", message)
        return
    if own.links and not own.name:
        yield error("missing-setting", "multicluster.name", "links need this cluster's name; add it.")
    names = [link.name for link in own.links]
    for index, link in enumerate(own.links):
        path = f"multicluster.links[{index}]"
        if link.name == own.name:
            message = f"`{link.name}` is this cluster's own name. Give the other cluster's."
            yield error("duplicate-name", f"{path}.name", message)
        elif link.name in names[:index]:
            yield error("duplicate-name", f"{path}.name", f"`{link.name}` is linked twice. Remove one entry.")
        if len(set(link.tokens)) < len(link.tokens):
            yield error("duplicate-name", f"{path}.tokens", "a name is listed twice. A new token needs a new name.")
        if link.stack and link.name in settings.link_credentials:
            message = f"linkerd:linkCredentials.{link.name} gives this link's credentials too. Remove one of the two."
            yield error("conflicting-settings", f"{path}.stack", message)
    for name in settings.link_credentials.keys() - set(names):
        message = f"no link is named `{name}`.{did_you_mean(name, names) or ' Add the link, or remove this.'}"
        yield error("setting-has-no-effect", f"linkCredentials.{name}", message)


def check_offer(settings: MeshSettings, link: Link, offer: Offer | None) -> Iterator[Finding]:
    """Whether what a link was given is what its cluster offers to this one. `offer` is None if it was unreadable."""
    own = settings.multicluster
    path = f"multicluster.links[{own.links.index(link)}]"
    in_a_setting = f"linkerd:linkCredentials.{link.name}" * (link.name in settings.link_credentials)
    source = f"the stack {link.stack}" if link.stack else in_a_setting or "the linked mesh"
    if offer is None:
        output = output_name(str(own.name))
        message = f"{source} does not hold a link's credentials. Give it the other stack's whole output {output}."
        yield error("link-credentials", path, message)
    elif offer.cluster != link.name:
        message = f"{source} is for the cluster `{offer.cluster}`, not `{link.name}`. Correct one of the two."
        yield error("link-name-mismatch", path, message)
    elif offer.to != own.name:
        message = f"{source} has the credentials that `{link.name}` made for `{offer.to}`, but this is `{own.name}`."
        yield error("link-name-mismatch", path, message)
    elif link.mirror and offer.control_plane_namespace != settings.control_plane.namespace:
        message = (
            f"the control plane of `{link.name}` runs in `{offer.control_plane_namespace}`, and this one in "
            f"`{settings.control_plane.namespace}`. Calls to it would have no mTLS. Use one namespace in both."
        )
        yield error("link-namespaces-differ", path, message)
