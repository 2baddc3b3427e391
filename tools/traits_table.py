"""Writes the tables of types and traits in docs/workloads.md, from the definitions that the checks use."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from linkerd_stack.render.traits.catalog import Trait, built_in_traits
from linkerd_stack.settings.workload_types import BUILT_IN_TYPES, CHARACTERISTICS, PREFIX

PAGE = Path(__file__).parent.parent / "docs" / "workloads.md"


def page() -> str:
    """The page with each table, between its two marks, made anew."""
    tables = {"types": _types(), "traits": _traits()}
    marked = r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(
        marked, lambda found: found[1] + tables[found[2]] + found[3], PAGE.read_text("utf-8"), flags=re.DOTALL
    )


def write() -> None:
    PAGE.write_text(page(), "utf-8")


def _types() -> str:
    rows = (
        [f"`{name}`", type_.definition_ref.kind, *("yes" * type_.has(each) for each in CHARACTERISTICS)]
        for name, type_ in BUILT_IN_TYPES.items()
    )
    return _table(["Type", "Kind", *(each.removeprefix(PREFIX) for each in CHARACTERISTICS)], rows)


def _traits() -> str:
    traits = built_in_traits().items()
    where = (
        [
            f"`{name}`",
            trait.definition.description,
            ", ".join(filter(None, (*trait.places, trait.objects))),
            "yes" * trait.definition.restarts,
        ]
        for name, trait in traits
    )
    applies = ([f"`{name}`", *(_applies(trait, type_name) for type_name in BUILT_IN_TYPES)] for name, trait in traits)
    return (
        _table(["Trait", "Does", "Lands on", "Restarts pods"], where)
        + "\n"
        + _table(["Trait", *BUILT_IN_TYPES], applies)
    )


def _applies(trait: Trait, type_name: str) -> str:
    type_ = BUILT_IN_TYPES[type_name]
    if trait.definition.unmet(type_name, type_):
        return ""
    return "[no](#jobs)" if trait.definition.restarts and type_.has_fixed_template else "yes"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))
