"""Settings that hold Outputs."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, TypeVar

import pulumi
from pydantic import BaseModel, SecretStr

T = TypeVar("T")
R = TypeVar("R")


def outputs_in(value: Any) -> Iterator[pulumi.Output[Any]]:
    if isinstance(value, pulumi.Output):
        yield value
    elif isinstance(value, BaseModel | Mapping | list | tuple):
        parts = vars(value) if isinstance(value, BaseModel) else value
        for part in parts.values() if isinstance(parts, Mapping) else parts:
            yield from outputs_in(part)


def as_data(value: Any, known: Mapping[int, Any]) -> Any:
    """Settings as the data that they were parsed from, with the values of those Outputs that `known` has by id."""
    if isinstance(value, pulumi.Output):
        return known.get(id(value), value)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        given = [name for name in fields if name in value.model_fields_set]
        return {fields[name].alias or name: as_data(getattr(value, name), known) for name in given} | as_data(
            value.model_extra or {}, known
        )
    if isinstance(value, Mapping):
        return {key: as_data(item, known) for key, item in value.items()}
    return [as_data(item, known) for item in value] if isinstance(value, list | tuple) else value


def when_known(value: T, use: Callable[[T], R]) -> R | pulumi.Output[R]:
    """Calls `use` on a model or on plain data, at once if it holds no Output, and otherwise when they have resolved.

    Hand it as small a part as will do: one unknown or secret Output makes the whole result unknown or secret.
    """
    outputs = list(outputs_in(value))
    if not outputs:
        return use(value)

    def use_resolved(results: list[Any]) -> R:
        data = as_data(value, dict(zip(map(id, outputs), results, strict=True)))
        return use(type(value).model_validate(data) if isinstance(value, BaseModel) else data)

    return pulumi.Output.all(*outputs).apply(use_resolved)


def awaited(work: Awaitable[T]) -> pulumi.Output[T]:
    """An Output that depends on no resource."""
    return pulumi.Output.from_input(work)


async def value_or_none(value: pulumi.Input[T]) -> T | None:
    """None for what a preview cannot know yet, where `apply` would not run at all."""
    output: pulumi.Output[T] = pulumi.Output.from_input(value)
    return await output.future() if await output.is_known() else None


def as_secret(secret: SecretStr | pulumi.Output[str]) -> pulumi.Output[str]:
    return pulumi.Output.secret(secret.get_secret_value() if isinstance(secret, SecretStr) else secret)
