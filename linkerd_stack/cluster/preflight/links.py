"""Tries a link's new credentials before they replace any."""

from contextlib import suppress

from linkerd_stack.cluster.client.errors import ClusterError
from linkerd_stack.cluster.live.link_health import refuses_the_token
from linkerd_stack.cluster.live.links import reach
from linkerd_stack.findings import Finding, error
from linkerd_stack.render.links import Offer, output_name


def revoked_offer(offer: Offer) -> list[Finding]:
    # The address is for pods, and need not work from here. `up` then has the link's controller try it.
    with suppress(ClusterError):
        if refuses_the_token(reach(offer.kubeconfig)):
            message = (
                f"{offer.cluster} no longer accepts the token `{offer.token_name}`. Run `pulumi up` there, and use "
                f"its current output {output_name(offer.to)}."
            )
            return [error("link-credentials", "multicluster.links", message)]
    return []
