"""How a rule names the callers that an identity or a policy stands for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from linkerd_stack.access.addresses import EVERYWHERE
from linkerd_stack.access.declared import DeclaredAccess
from linkerd_stack.access.endpoints import MeshConfig
from linkerd_stack.access.gate import Authorization
from linkerd_stack.discover.drafts import Callers, CannotAdd, Draft
from linkerd_stack.render.objects import NAMESPACE_NAME_LABEL, Object, Reference
from linkerd_stack.settings.selector import selects


class CallerNames:
    def __init__(self, declared: DeclaredAccess, config: MeshConfig) -> None:
        self._declared, self._config = declared, config
        self._holders: dict[str, list[str]] = defaultdict(list)
        self._with_machines = set[str]()
        for name, each in declared.directory.by_name.items():
            for identity in declared.directory.identities(each.member):
                self._holders[identity].append(name)
            self._with_machines |= {each.member.namespace} if each.member.is_machines else set()

    def holders(self, identity: str) -> list[str]:
        """The declared workloads that have it."""
        return self._holders.get(identity, [])

    def of_identity(self, identity: str) -> Any:
        """The plainest name that stands for exactly this identity."""
        holders, directory = self.holders(identity), self._declared.directory
        only = directory.by_name[holders[0]] if len(holders) == 1 else None
        if only and only.meshed and directory.identities(only.member) == (identity,):
            return holders[0]
        namespace, account = self._declared.config.service_account(identity) or ("", "")
        if not namespace or self._is_never_injected(namespace) or (account == "*" and namespace in self._with_machines):
            return {"identity": identity}
        return f"{namespace}/*" if account == "*" else {"serviceAccount": f"{namespace}/{account}"}

    def of_authorization(self, authorization: Authorization) -> list[Any]:
        """They need `clusterOnly` if `is_cluster_only` says so."""
        if authorization.identities is None:
            return [{"networks": list(authorization.networks.networks())}] if authorization.networks else []
        if authorization.networks != EVERYWHERE and not self.is_cluster_only(authorization):
            raise CannotAdd(f"{authorization} asks for an identity and an address together, which a rule cannot")
        return [self.of_identity(each) for each in sorted(authorization.identities)]

    def is_cluster_only(self, authorization: Authorization) -> bool:
        """As a ServerAuthorization is if it names no networks."""
        is_limited = authorization.identities is not None and authorization.networks != EVERYWHERE
        return is_limited and authorization.networks == self._config.cluster_networks

    def add_rules(
        self, draft: Draft, scope: Object, authorizations: Sequence[Authorization], comment: str, *, audit: bool = False
    ) -> None:
        """One rule that admits the same callers, or two if only some of them are limited to the cluster."""
        callers: dict[bool, Callers] = defaultdict(list)
        for each in authorizations:
            source = str(each) if isinstance(each.source, Reference) else ""
            callers[self.is_cluster_only(each)] += [(name, source) for name in self.of_authorization(each)]
        for is_limited in sorted(callers) or [False]:
            limit = {"clusterOnly": True} if is_limited else {}
            draft.add_rule(scope | limit, callers[is_limited], comment, audit=audit)

    def _is_never_injected(self, namespace: str) -> bool:
        tests = self._declared.config.injected_namespaces.get("matchExpressions") or ()
        by_name = {"matchExpressions": [each for each in tests if each["key"] == NAMESPACE_NAME_LABEL]}
        return not selects(by_name, {NAMESPACE_NAME_LABEL: namespace})
