"""Which pods a changed chart value reaches, from the patterns that each part lists."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from linkerd_stack.render.parts.part import Part
from linkerd_stack.render.release import Release
from linkerd_stack.render.values import value_at


@dataclass(frozen=True)
class Effect:
    restarts: tuple[str, ...] = ()
    reaches_pods_later: bool = False
    """The injector or the CNI plugin gives it to each meshed pod that starts."""
    known: bool = True


def effect_of(old: Part, new: Part, key: str | None) -> Effect:
    """The effect of changing one value. With no key, the effect of changing the chart."""
    running = tuple(name for name in new.workloads if name in old.workloads)
    if key is None:
        return Effect(running)
    for patterns, switch, wanted in new.read_only_if:
        if _matches(key, patterns) and not any(_is_on(side.release, switch) == wanted for side in (old, new)):
            return Effect()
    later = _matches(key, new.reaches_new_pods)
    rolled = next((names for patterns, names in new.restarts.items() if _matches(key, patterns)), None)
    restarted = tuple(name for pattern in rolled or () for name in running if fnmatchcase(name, pattern))
    return Effect(restarted, later, known=rolled is not None)


def _matches(key: str, patterns: str) -> bool:
    steps = key.split(".")
    found = [each for each in patterns.split() if fnmatchcase(".".join(steps[: each.count(".") + 1]), each.lstrip("!"))]
    return bool(found) and not any(each.startswith("!") for each in found)


def _is_on(release: Release, switch: str) -> bool:
    return any(value_at(release.values, switch.replace("*", ending)) for ending in ("", "d"))
