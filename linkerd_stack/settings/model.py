"""The base of every group of settings."""

from typing import Annotated, Any, Protocol, TypeGuard, TypeVar

from pydantic import BaseModel, ConfigDict, ValidatorFunctionWrapHandler, WrapValidator, model_validator
from pydantic.alias_generators import to_camel

T = TypeVar("T")


class Model(BaseModel):
    """Written in camelCase in a stack file, and in camelCase or snake_case in Python."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        """A section whose lines are all commented out arrives as null."""
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class Deferred(Protocol):
    """A Pulumi Output, described without importing Pulumi."""

    def is_known(self) -> Any: ...


def is_deferred(value: object) -> TypeGuard[Deferred]:
    return hasattr(type(value), "is_known")


def _let_outputs_through(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    return value if is_deferred(value) else validate(value)


Deferrable = Annotated[T, WrapValidator(_let_outputs_through)]
"""A field that may hold an Output in a user's own program. Checks skip it until it resolves, then run again."""
