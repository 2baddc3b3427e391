"""A link must not go while it carries traffic, at either end."""

from collections.abc import Iterator

from linkerd_stack.checks.changes.change import Change, Guard
from linkerd_stack.checks.changes.objections import Objection, lines
from linkerd_stack.render.links import account_name

_PATH = "multicluster.links"


def _objections(change: Change) -> Iterator[Objection]:
    if not (use := change.link_use):
        return
    own = change.settings.multicluster
    for cluster in sorted(use.dropped):
        calls, unreadable = use.calls_to(cluster)
        if calls:
            message = (
                f"this would delete Services that are mirrored from {cluster}, and were called in the last ten "
                f"minutes:{lines(calls)}Move these callers to other Services, and then restart them or wait."
            )
            yield Objection("link-in-use", _PATH, f"unlink {cluster}", message)
        elif unreadable:
            message = (
                f"this would delete Services that are mirrored from {cluster}, and it is not known whether these call "
                f"them:{lines(unreadable)}Make sure that they do not."
            )
            yield Objection("link-unconfirmed", _PATH, f"unlink {cluster}", message)
    kept = {(own.namespace, account_name(link.name, token)) for link in own.active_links for token in link.tokens}
    for token in use.tokens:
        if (token.namespace, account_name(token.cluster, token.name)) in kept:
            continue
        revoking, need = f"revoke {token.name} of {token.cluster}", use.need_for(token)
        if isinstance(need, str):
            message = f"it is not known whether {token.cluster} still needs its token, because {need}."
            message += f" Make sure that {token.cluster} mirrors nothing from here, or is gone for good."
            yield Objection("link-unconfirmed", _PATH, revoking, message)
        elif need:
            message = (
                f"{token.cluster} uses the token `{token.name}` to follow these Services, which would go stale there:"
                f"{lines(need)}To replace the token, add a new one after it, and run `pulumi up` here and then there. "
                f"To unlink, first set `mirror: false` in {token.cluster}'s link, and run `pulumi up` there."
            )
            yield Objection("token-in-use", _PATH, revoking, message)


GUARD = Guard(_objections, ("link-in-use", "token-in-use", "link-unconfirmed"))
