"""Settings of the viz extension."""

from typing import Annotated

from pydantic import Field

from linkerd_stack.settings.callers import ServiceAccount
from linkerd_stack.settings.releases import ReleaseSettings
from linkerd_stack.settings.trust import TrustSettings
from linkerd_stack.settings.types import Name, matching


class VizSettings(ReleaseSettings):
    enabled: bool = False
    namespace: Name = "linkerd-viz"
    create_namespace: bool = True
    prometheus_url: Annotated[str, matching(r"https?://[^\s@]+", "an http(s) address with no credentials")] | None = (
        Field(None, description="Your own Prometheus, instead of the chart's.")
    )
    prometheus_service_account: ServiceAccount | None = Field(
        None, description="That Prometheus's, as namespace/name, to let it scrape proxies that deny by default."
    )
    trust: TrustSettings = Field(default_factory=TrustSettings, description="The authority for tap and its injector.")
