"""Reads a tool's input schema off its function's signature."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

from pydantic import ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from landlordd.agent.tools.handles import BlockingSandbox, Sandbox
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class _Untitled(GenerateJsonSchema):
    """This generator leaves out titles, which every model call would pay for."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Signature:
    """A signature gives a tool function's input schema, and turns a call's input into its arguments."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
        except (NameError, ValueError) as error:
            raise BadInput(f'the signature of the tool "{name}" cannot be read: {error}') from None
        for parameter in parameters:
            if parameter.kind not in _BY_NAME:
                raise BadInput(f'the tool "{name}" cannot take {parameter}: its arguments are passed by name')
        self.sandbox_names = [each.name for each in parameters if _asks_for_sandbox(each)]
        # Numbered, since a parameter may have a name that pydantic keeps for itself, such as `schema`.
        inputs = {f"input_{n}": each for n, each in enumerate(parameters) if each.name not in self.sandbox_names}
        self._names = {key: each.name for key, each in inputs.items()}
        fields: dict[str, Any] = {key: _field(each) for key, each in inputs.items()}
        try:
            self._shape = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
            self.schema = self._shape.model_json_schema(schema_generator=_Untitled)
        except PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise BadInput(f'the tool "{name}" has a parameter that JSON cannot fill: {cause}') from None
        del self.schema["title"]

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """The model's input as Python objects. Raises Invalid."""
        return {self._names[key]: value for key, value in parse(self._shape, given)}


def _asks_for_sandbox(parameter: inspect.Parameter) -> bool:
    kinds = (parameter.annotation, *get_args(parameter.annotation))
    is_named = parameter.name == "sandbox" and parameter.annotation in (parameter.empty, Any)
    return is_named or Sandbox in kinds or BlockingSandbox in kinds


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, Field(alias=parameter.name)], default
