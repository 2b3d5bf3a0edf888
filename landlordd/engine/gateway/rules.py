"""The rules from which each API's allowlist is built. No I/O.

A rule takes a value from a request, and returns what is sent on in its place. It copies only what it knows, so
nothing passes by being overlooked. It raises Refusal, and no other error, whatever JSON it is given.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from landlordd.spec.text import defuse, one_line, some_of

_INLINE_IMAGE = re.compile("data:image/(png|jpeg|gif|webp);base64,")


class Refusal(Exception):
    """The gateway answers a request with an error. The message names the cause."""

    def __init__(self, reason: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.code = code
        self._path: list[str] = []

    def within(self, place: str | int) -> "Refusal":
        """Add the field or the index that holds what was refused."""
        self._path.insert(0, str(place))
        return self

    def __str__(self) -> str:
        return f"{'.'.join(self._path)}: {self.args[0]}" if self._path else str(self.args[0])


@dataclass(slots=True)
class PromptTally:
    """A tally counts what can be billed at more than one token for each of its bytes."""

    images: int = 0
    image_bytes: int = 0
    documents: int = 0
    """A PDF is billed by its pages, of which a few bytes can hold any number."""
    encrypted_bytes: int = 0
    tool_references: int = 0
    """The provider puts a tool's whole definition in the place of each."""
    built_in_tools: int = 0
    """The provider has their definitions, though the program runs them."""


Rule = Callable[[Any, PromptTally], Any]
_DROPPED = object()


def quoted(value: object) -> str:
    if isinstance(value, str):
        return f'"{defuse(one_line(value, 80))}"'
    return "this value" if isinstance(value, dict | list) else str(value).lower()[:80]


def drop(value: Any, tally: PromptTally) -> object:
    """Leave out a field that programs send and that no call needs."""
    return _DROPPED


def data(value: Any, tally: PromptTally) -> Any:
    """Pass JSON that the provider only shows to the model, such as a tool call's input."""
    return value


def _of_type(name: str, *types: type) -> Rule:
    def check(value: Any, tally: PromptTally) -> Any:
        if type(value) not in types:
            raise Refusal(f"it must be {name}")
        return value

    return check


text = _of_type("a string", str)
flag = _of_type("true or false", bool)
number = _of_type("a number", int, float)


def count(value: Any, tally: PromptTally) -> int:
    if type(value) is not int or not 0 < value < 2**40:
        raise Refusal("it must be a whole number from 1")
    return value


def one_of(*allowed: str | int | bool) -> Rule:
    def check(value: Any, tally: PromptTally) -> Any:
        if not any(type(value) is type(each) and value == each for each in allowed):
            raise Refusal(f"{quoted(value)} is not allowed, only {some_of(map(quoted, allowed))}")
        return value

    return check


def drop_if(*harmless: str | int | bool) -> Rule:
    """Leave out a field that asks for no more than the default, and refuse any other value."""
    check = one_of(*harmless)
    return lambda value, tally: drop(check(value, tally), tally)


def list_of(rule: Rule) -> Rule:
    def check(value: Any, tally: PromptTally) -> list[Any]:
        if type(value) is not list:
            raise Refusal("it must be a list")
        checked = []
        for index, item in enumerate(value):
            try:
                if (kept := rule(item, tally)) is not _DROPPED:
                    checked.append(kept)
            except Refusal as refusal:
                raise refusal.within(index) from None
        return checked

    return check


def text_or(rule: Rule) -> Rule:
    return lambda value, tally: value if type(value) is str else rule(value, tally)


def fields(*required: str, **rules: Rule) -> Rule:
    """Allow an object with these fields. A null asks for nothing, so it is left out, unless it is a `content`."""

    def check(value: Any, tally: PromptTally) -> dict[str, Any]:
        if type(value) is not dict:
            raise Refusal("it must be an object")
        checked: dict[str, Any] = {}
        for name, item in value.items():
            if item is None:
                if name == "content" and name in rules:
                    checked[name] = None
                continue
            if (rule := rules.get(name)) is None:
                raise Refusal(f"the field {quoted(name)} is not allowed")
            try:
                if (kept := rule(item, tally)) is not _DROPPED:
                    checked[name] = kept
            except Refusal as refusal:
                raise refusal.within(name) from None
        return _having(required, checked)

    return check


def _having(required: tuple[str, ...], checked: dict[str, Any]) -> dict[str, Any]:
    for name in required:
        if checked.get(name) is None:
            raise Refusal(f'the field "{name}" is missing')
    return checked


def typed(*required: str, **rules: Rule) -> Rule:
    """Allow an object with these fields and a `type`, which `by_type` has checked."""
    return fields(*required, type=text, **rules)


def by_type(rules: Mapping[str, Rule], default: str | None = None, field: str = "type") -> Rule:
    def check(value: Any, tally: PromptTally) -> Any:
        if type(value) is not dict:
            raise Refusal("it must be an object")
        kind = default if value.get(field) is None else value[field]
        if kind is None:
            raise Refusal(f'the field "{field}" is missing')
        if type(kind) is not str or kind not in rules:
            raise Refusal(f"the {field} {quoted(kind)} is not allowed, only {some_of(map(quoted, rules))}")
        return rules[kind](value, tally)

    return check


def counted_as(counter: str, rule: Rule) -> Rule:
    def check(value: Any, tally: PromptTally) -> Any:
        setattr(tally, counter, getattr(tally, counter) + 1)
        return rule(value, tally)

    return check


def schema(value: Any, tally: PromptTally) -> Any:
    """Pass a JSON Schema that refers only to itself. Some servers download what a `$ref` names."""
    if type(value) is not dict:
        raise Refusal("it must be an object")
    holders: list[Any] = [value]
    for holder in holders:
        if type(holder) is dict:
            for keyword in ("$ref", "$dynamicRef"):
                if type(target := holder.get(keyword)) is str and not target.startswith("#"):
                    raise Refusal(f"the {keyword} {quoted(target)} is not allowed, only one that begins with #")
            holder = holder.values()
        holders += [each for each in holder if type(each) is dict or type(each) is list]
    return value


def encrypted(value: Any, tally: PromptTally) -> Any:
    """Pass reasoning that the provider encrypted."""
    tally.encrypted_bytes += len(text(value, tally))
    return value


def _check_base64(what: str, value: str, start: int = 0) -> None:
    """Some gateways take any text that holds a URL for that URL."""
    if not value.isascii() or value.find(":", start) >= 0:
        raise Refusal(f"{what} must be in base64")


def pdf_data(value: Any, tally: PromptTally) -> Any:
    _check_base64("a PDF", text(value, tally))
    tally.documents += 1
    return value


def image_data(value: Any, tally: PromptTally, start: int = 0) -> Any:
    _check_base64("an image", text(value, tally), start)
    tally.images += 1
    tally.image_bytes += len(value)
    return value


def image_url(value: Any, tally: PromptTally) -> Any:
    if not (found := _INLINE_IMAGE.match(text(value, tally))):
        raise Refusal("a URL for the provider to fetch is not allowed, only a data: URL of a PNG, JPEG, GIF or WebP")
    return image_data(value, tally, found.end())


cache_mark = fields(type=one_of("ephemeral"), ttl=drop, scope=drop)
"""A longer lifetime is left out, since the price table has only that of the default."""
