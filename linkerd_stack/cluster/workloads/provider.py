"""The dynamic providers of the Workloads component. Their module and class names are stored in Pulumi's state."""

from collections.abc import Iterable
from typing import Any

from pulumi import ResourceOptions, dynamic

from linkerd_stack.cluster.access import cluster_uid, connect
from linkerd_stack.cluster.workloads.api import Api
from linkerd_stack.cluster.workloads.writes import reconcile
from linkerd_stack.render.objects import Object
from linkerd_stack.render.traits.desired import Desired
from linkerd_stack.render.traits.patches import Target

Inputs = dict[str, Any]

_COMPARED = ("access", "owner", "namespaces", "objects", "annotations")


class TraitsProvider(dynamic.ResourceProvider):
    """Inputs: `access`, `owner`, the texts of `Desired`, and `pending`.

    `pending` is what the program's own look at the cluster found to do. It makes every `up` notice a workload that has
    appeared or a policy that was changed by hand, so there is nothing left for a refresh to find.
    """

    serialize_as_secret_always = False

    def planned_objects(self, inputs: Inputs) -> list[Object]:
        return Desired.from_text(inputs).in_order()

    def diff(self, _id: str, olds: Inputs, news: Inputs) -> dynamic.DiffResult:
        changed = bool(news.get("pending")) or any(olds.get(key) != news.get(key) for key in _COMPARED)
        return dynamic.DiffResult(changes=changed, replaces=[])

    def create(self, props: Inputs) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["owner"], _reconcile(props, Desired.from_text(props)))

    def update(self, _id: str, olds: Inputs, news: Inputs) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(_reconcile(news, Desired.from_text(news), Desired.from_text(olds).patches))

    def delete(self, _id: str, props: Inputs) -> None:
        _reconcile(props, Desired(), Desired.from_text(props).patches)


class ClaimProvider(dynamic.ResourceProvider):
    """Is in the state before anything is written, so that even what a failed first update wrote is taken back."""

    serialize_as_secret_always = False

    def create(self, props: Inputs) -> dynamic.CreateResult:
        with connect(props["access"]) as client:
            return dynamic.CreateResult(props["owner"], {**props, "cluster": cluster_uid(client)})

    def diff(self, _id: str, olds: Inputs, news: Inputs) -> dynamic.DiffResult:
        return dynamic.DiffResult(
            changes=any(olds[key] != news[key] for key in ("access", "owner", "kinds")), replaces=[]
        )

    def update(self, _id: str, olds: Inputs, news: Inputs) -> dynamic.UpdateResult:
        return dynamic.UpdateResult({**olds, **news})

    def delete(self, _id: str, props: Inputs) -> None:
        _reconcile(props, Desired(), [Target(version, kind, "", "") for version, kind in props["kinds"]])


def _reconcile(props: Inputs, desired: Desired, earlier: Iterable[Target] = ()) -> Inputs:
    with connect(props["access"], props.get("cluster")) as client:
        reconcile(Api(client), props["owner"], desired, list(earlier))
        return {**props, "pending": "", "cluster": cluster_uid(client)}


class Traits(dynamic.Resource, module="linkerd", name="Traits"):
    def __init__(self, name: str, inputs: Inputs, opts: ResourceOptions) -> None:
        super().__init__(TraitsProvider(), name, inputs, opts)


class Claim(dynamic.Resource, module="linkerd", name="Claim"):
    def __init__(self, name: str, inputs: Inputs, opts: ResourceOptions) -> None:
        super().__init__(ClaimProvider(), name, inputs, opts)
