"""This cluster's end of one link."""

from typing import TYPE_CHECKING

from pulumi import dynamic

from linkerd_stack.cluster.providers.lifecycle import ClusterProvider, Properties

if TYPE_CHECKING:
    from linkerd_stack.cluster.live.snapshot import ClusterSnapshot


class LinkProvider(ClusterProvider):
    """Inputs: the `place`, the other cluster's `offer` as text, the seconds to `wait`, and `pending`.

    With no offer, the link stays as it is: the other stack may only have lost its outputs in an update that failed.
    """

    def write(self, cluster: "ClusterSnapshot", inputs: Properties, earlier: Properties | None) -> None:
        from linkerd_stack.cluster.writes.links import LinkWriter
        from linkerd_stack.cluster.writes.unlinking import stop_mirroring
        from linkerd_stack.render.links import LinkObjects, LinkPlace, Offer

        place = LinkPlace(**inputs["place"])
        if offer := Offer.read(inputs["offer"]):
            LinkWriter(cluster, LinkObjects(place, offer), inputs["wait"]).write()
        elif not place.mirror:
            stop_mirroring(cluster, place)

    def remove(self, cluster: "ClusterSnapshot", inputs: Properties) -> None:
        from linkerd_stack.cluster.writes.unlinking import remove_link
        from linkerd_stack.render.links import LinkPlace

        remove_link(cluster, LinkPlace(**inputs["place"]))


class Link(dynamic.Resource, module="linkerd", name="Link"):
    pass
