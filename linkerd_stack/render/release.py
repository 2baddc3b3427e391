"""One Helm release as plain data."""

import re
from dataclasses import dataclass, field

from linkerd_stack.render.values import merge_values
from linkerd_stack.settings import MeshSettings
from linkerd_stack.settings.releases import Charts, HelmFlags, ReleaseSettings, Values


@dataclass(frozen=True)
class Upstream:
    """Which version of a chart to install, and where it is published."""

    version: str
    repository: str
    mirror: Charts | None
    """Used unless the part has `charts` of its own."""
    listed_version: str
    """The nearest version in the lists of chart keys and defaults."""
    is_listed: bool
    """Whether those lists were made from this exact version."""


@dataclass(frozen=True)
class Release:
    mesh: MeshSettings = field(repr=False)
    own: ReleaseSettings = field(repr=False)
    path: str
    """The setting that `own` came from."""
    upstream_chart: str
    upstream: Upstream
    namespace: str
    stack_values: Values
    """The values that the stack sets, before the user's are merged in."""
    appended: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.own.release_name or self.upstream_chart

    @property
    def version(self) -> str:
        return self.upstream.version

    @property
    def flags(self) -> HelmFlags:
        return self.mesh.helm.overridden_by(self.own.helm)

    @property
    def source(self) -> "ChartSource":
        charts = self.own.charts or self.upstream.mirror
        chart = self.own.chart or self.upstream_chart
        if charts and charts.path:
            # Helm takes a bare relative path for a repository's name when the folder is missing.
            folder = charts.path if re.match(r"[./]|\w:", charts.path) else f"./{charts.path}"
            return ChartSource(f"{folder.rstrip('/')}/{chart}", is_folder=True)
        repository = ((charts and charts.repository) or self.upstream.repository).rstrip("/")
        username = charts.username if charts else None
        if repository.startswith("oci://"):
            return ChartSource(f"{repository}/{chart}", username=username)
        return ChartSource(chart, repository, username)

    @property
    def values(self) -> Values:
        user_values = self.own.values
        values = merge_values(self.stack_values, user_values)
        for key in self.appended:
            if key in self.stack_values and isinstance(user_values.get(key), list | tuple | None):
                values[key] = [*self.stack_values[key], *(user_values.get(key) or [])]
        return values


@dataclass(frozen=True)
class ChartSource:
    chart: str
    """A name in `repository`, an oci:// address or a folder."""
    repository: str | None = None
    username: str | None = None
    is_folder: bool = False
