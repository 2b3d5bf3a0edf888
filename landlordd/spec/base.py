"""Defines the base of all the models that people write, and puts their errors into words."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_snake
from pydantic_core import ErrorDetails, PydanticCustomError

from landlordd.spec.errors import BadInput
from landlordd.spec.text import one_line, unknown

Place = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)

_MAX_PROBLEMS = 10
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}


class Invalid(BadInput):
    """A document has errors. Each comes with its place, so that a reader of files can add line numbers."""

    def __init__(self, problems: Sequence[tuple[Place, str]]) -> None:
        self.problems = list(problems[:_MAX_PROBLEMS])
        super().__init__("\n".join(f"{spell(place)}: {cause}" if place else cause for place, cause in self.problems))


def spell(place: Place) -> str:
    """Write a place as people do, such as contracts[2].role."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{one_line(part, 80)}" for part in place).lstrip(".")


def problem_at(place: Place, cause: str) -> PydanticCustomError:
    """Make an error, for a validator to raise, that lies further down than the value being checked."""
    return PydanticCustomError("placed", "{cause}", {"cause": cause, "place": place})


def problems_of(error: ValidationError) -> list[tuple[Place, str]]:
    return [_problem(detail) for detail in error.errors()[:_MAX_PROBLEMS]]


def _problem(detail: ErrorDetails) -> tuple[Place, str]:
    context = detail.get("ctx", {})
    place = (*detail["loc"], *context.get("place", ()))
    if detail["type"] == "placed":
        return place, context["cause"]
    if detail["type"] == "value_error":
        return place, str(context["error"])
    if detail["type"] == "missing":
        return place, "is required"
    cause = "should be a mapping" if detail["type"] == "model_type" else detail["msg"].removeprefix("Input ")
    # Only numbers and the like are quoted back: text may be a secret.
    given = detail["input"]
    return place, f"{cause}, not {given}" if isinstance(given, int | float) else cause


def parse(model: type[M], data: object) -> M:
    """Raises Invalid."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Invalid(problems_of(error)) from None


def _spell_bounds(schema: dict[str, Any]) -> None:
    """pydantic leaves a bound that follows a validator under its own name, which means nothing in JSON Schema."""
    for field in schema.get("properties", {}).values():
        for option in field.get("anyOf", [field]):
            option.update({keyword: option.pop(name) for name, keyword in _BOUNDS.items() if name in option})


class Spec(BaseModel):
    """This base of the models people write. It takes camelCase keys too, and refuses unknown ones by name."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        json_schema_extra=_spell_bounds,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )
    synonyms: ClassVar[dict[str, str]] = {}
    misplaced: ClassVar[dict[str, str]] = {}
    """This maps keys that people expect here to where each belongs instead."""

    @classmethod
    def key_for(cls, written: str) -> str | None:
        """Return the key that `written` stands for, if any."""
        keys = cls.known_keys()
        if written in keys:
            return written
        key = cls.synonyms.get(to_snake(written), to_snake(written))
        return key if key in keys else None

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def _unknown(cls, written: str) -> str:
        if hint := cls.misplaced.get(to_snake(written)):
            return f'unknown key "{one_line(written, 80)}" ({hint})'
        for name, field in cls.model_fields.items():
            table = field.annotation
            if isinstance(table, type) and issubclass(table, Spec) and table.key_for(written):
                return f'unknown key "{one_line(written, 80)}" (it belongs under "{name}")'
        return unknown("key", written, cls.known_keys())

    @model_validator(mode="before")
    @classmethod
    def _respell_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        respelled = {}
        for written, value in data.items():
            key = cls.key_for(str(written))
            if key is None:
                raise problem_at((str(written),), cls._unknown(str(written)))
            if key in respelled:
                raise problem_at((written,), f'"{key}" is given twice')
            respelled[key] = value
        return respelled

    def given(self) -> dict[str, Any]:
        """Return the fields that were set, as JSON data."""
        return self.model_dump(mode="json", exclude_unset=True)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be blank")
    return text


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("should not hold a NUL character")
    return text


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _listed(value: object) -> object:
    return [] if value is None else [value] if isinstance(value, str) else value


Text = Annotated[str, AfterValidator(_not_blank)]
SystemText = Annotated[str, AfterValidator(_no_nul)]
Command = Annotated[Text, AfterValidator(_no_nul)]
Whole = Annotated[int, BeforeValidator(_no_boolean)]
Number = Annotated[float, BeforeValidator(_no_boolean)]
# People write `depends_on: schema` for a list of one, and `depends_on:` for none.
AsList = BeforeValidator(_listed)
