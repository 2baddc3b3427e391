"""The multicluster extension, and this cluster's end of each link."""

import asyncio
from collections.abc import Awaitable
from dataclasses import asdict
from typing import Any

import pulumi

from linkerd_stack.checks.multicluster import check_offer
from linkerd_stack.cluster.live.link_changes import link_changes
from linkerd_stack.cluster.live.offers import offers_in, unreachable_address
from linkerd_stack.cluster.live.snapshot import ClusterSnapshot
from linkerd_stack.cluster.preflight.links import revoked_offer
from linkerd_stack.cluster.providers.lifecycle import PENDING
from linkerd_stack.cluster.providers.links import Link as LinkResource
from linkerd_stack.cluster.providers.links import LinkProvider
from linkerd_stack.findings import Finding, warning
from linkerd_stack.program import SettingsInput
from linkerd_stack.program.cluster import ask_cluster, cluster_access
from linkerd_stack.program.offers import given_offer
from linkerd_stack.program.outputs import awaited
from linkerd_stack.program.sdk import is_mocked, value_or_none
from linkerd_stack.render.links import LinkObjects, Offer, output_name
from linkerd_stack.render.parts.multicluster import MulticlusterPart
from linkerd_stack.settings.multicluster import Link

from .base import PartComponent

_LEAST_WAIT_SECONDS = 60
"""For a token and a load balancer's address, which an offer cannot do without."""


class Multicluster(PartComponent):
    """`after` is the control plane. `offers` has the secret text that each linked cluster needs, by its name."""

    def __init__(
        self,
        name: str,
        settings: SettingsInput = None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        after: tuple[pulumi.Resource | None, ...] = (),
    ) -> None:
        super().__init__(MulticlusterPart, name, settings, opts)
        self.namespace = self._namespace_of(MulticlusterPart, self._child(*after))
        self.objects = self._in_order(self._objects(), self.namespace, *after)
        self._install(self._child(self.namespace, *self.objects, *after))
        self.offers: dict[str, pulumi.Output[str]] = {}
        self.links: dict[str, pulumi.Resource] = {}
        self._given: dict[str, asyncio.Future[Offer | None]] = {}
        self._from_the_program: dict[str, pulumi.Output[str]] = {}
        if self.enabled and (links := self.settings.multicluster.links):
            self.checked.require(self._check_address())
            self.offers = self._offer(links)
            self.links = {link.name: self._link(link) for link in links}
        self._finish({})

    @property
    def outputs(self) -> dict[str, pulumi.Output[str]]:
        """What a stack must export, so that linked stacks find their offers."""
        return {output_name(cluster): offer for cluster, offer in self.offers.items()}

    def take_offer(self, cluster: str, offer: pulumi.Output[str]) -> None:
        """For ClusterLink: two meshes cannot each be an argument of the other."""
        self._from_the_program[cluster] = offer

    async def given_offers(self) -> dict[str, Offer]:
        """Those that stacks and settings give, and that this run knows."""
        return {cluster: offer for cluster, given in self._given.items() if (offer := await given)}

    async def _check_address(self) -> None:
        settings = await self.checked.resolved()
        self.checked.report(await ask_cluster(self, lambda cluster: unreachable_address(cluster, settings)) or ())

    def _offer(self, links: tuple[Link, ...]) -> dict[str, pulumi.Output[str]]:
        assert isinstance(self.ready, pulumi.CustomResource)
        every: pulumi.Output[dict[str, Any]] = self.ready.id.apply(lambda _: awaited(self._read_offers()))
        return {link.name: pulumi.Output.secret(every[link.name]) for link in links if link.tokens}

    async def _read_offers(self) -> Any:
        settings, is_preview = await self.checked.resolved(), pulumi.runtime.is_dry_run()
        if is_mocked():
            part = MulticlusterPart(self.checked.outline)
            links = (link for link in part.mesh.multicluster.links if link.tokens)
            return {
                link.name: part.offer(link, "https://mocked.invalid", "", "", None).model_dump_json() for link in links
            }

        def read(cluster: ClusterSnapshot) -> dict[str, Offer] | Finding:
            if is_preview:
                return offers_in(cluster, settings, 0)
            seconds = max(MulticlusterPart(settings).wait_seconds, _LEAST_WAIT_SECONDS)
            return offers_in(ClusterSnapshot(cluster.client), settings, seconds)

        found = await ask_cluster(self, read)
        if isinstance(found, dict):
            return {cluster: offer.model_dump_json() for cluster, offer in found.items()}
        self.checked.report([found] if found and not is_preview else ())
        return pulumi.UNKNOWN

    def _link(self, link: Link) -> pulumi.Resource:
        name = f"{self.name}-link-{link.name}"
        text = given_offer(f"{name}-stack", self.settings, link, self._child())
        if text is not None:
            self._given[link.name] = self.checked.require(self._take(link, text))
            pending = self.checked.require(self._review(link, self._given[link.name]))
        else:
            text = pulumi.Output.secret(
                awaited(self._cleared()).apply(lambda _: self._from_the_program.get(link.name, ""))
            )
            # It comes only after the other mesh is installed, so the guards cannot wait for it.
            pending = asyncio.ensure_future(self._review(link, self._take(link, text)))
        inputs = {
            "access": cluster_access(self, self._marker()),
            "place": self.checked.derive(lambda settings: asdict(MulticlusterPart(settings).place_of(link))),
            "wait": self.checked.derive(lambda settings: MulticlusterPart(settings).wait_seconds),
            "offer": text,
            PENDING: pending,
        }
        opts = self._child(self.ready, additional_secret_outputs=["offer"])
        return LinkResource(LinkProvider(), name, inputs, self._gated(opts))

    async def _take(self, link: Link, given: pulumi.Output[str]) -> Offer | None:
        text: str | None = await value_or_none(given)
        if text:
            offer = Offer.read(text)
            self.checked.report(check_offer(self.checked.outline, link, offer))
            return offer
        if text is not None and not is_mocked():
            self.checked.report([self._waiting(link)])
        return None

    def _waiting(self, link: Link) -> Finding:
        own = self.checked.outline.multicluster
        output = output_name(str(own.name))
        cause = (
            f"the stack {link.stack} has no output {output} that this stack can decrypt. List `{own.name}` in its "
            "multicluster.links, and run `pulumi up` there and then here"
            if link.stack
            else f"it has no credentials. Give it a `stack`, or set linkerd:linkCredentials.{link.name} to the other "
            f"stack's output {output}"
        )
        message = f"the link to `{link.name}` is not made or updated, because {cause}."
        return warning("link-waiting", f"multicluster.links[{own.links.index(link)}]", message)

    async def _review(self, link: Link, taken: Awaitable[Offer | None]) -> str:
        """Says what there is to do, and refuses credentials that no longer work."""
        settings = await self.checked.resolved()
        if not (offer := await taken):
            return ""

        def look(cluster: ClusterSnapshot) -> tuple[list[str], list[Finding]]:
            changes = link_changes(cluster, LinkObjects(MulticlusterPart(settings).place_of(link), offer))
            return changes, revoked_offer(offer) if changes else []

        changes, findings = await ask_cluster(self, look) or ([], [])
        self.checked.report(findings)
        if changes:
            pulumi.log.info("\n  ".join([f"To do for the link to {link.name}:", *changes]), self)
        return "; ".join(changes)
