"""A job's `credentials`: which variable holds the secret for which host.

A job holds only the names. The values travel and are stored apart from it, so no view of a job can show one.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from landlordd.spec.base import Invalid, Spec, problem_at
from landlordd.spec.network import HostRule
from landlordd.spec.text import MIN_SECRET_CHARS

MAX_HOSTS = 50
MAX_VALUE_CHARS = 16_000
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_ONE_VARIABLE = "should have either bearer or basic, such as {bearer: INDEX_TOKEN}"
_NO_PASSWORD = ("", "x-oauth-basic")
"""With one of these after the colon, the user's name is the token."""


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,199}", name):
        raise ValueError("should be the name of a variable, such as INDEX_TOKEN: no $, and not the secret itself")
    return name


VariableName = Annotated[str, AfterValidator(_variable_name)]


class Credential(Spec):
    """A credential names the variable, where the client runs, that holds the secret for one host."""

    misplaced: ClassVar = dict.fromkeys(
        ("token", "user", "username", "password", "value"), "name a variable under bearer or basic"
    )

    bearer: VariableName | None = None
    """This variable holds a token."""
    basic: VariableName | None = None
    """This variable holds user:password."""
    write: bool = False
    """Add the credential to requests that may change something too, and not only to reads."""

    @model_validator(mode="after")
    def _names_one_variable(self) -> Self:
        if bool(self.bearer) == bool(self.basic):
            raise ValueError(_ONE_VARIABLE)
        return self

    @property
    def scheme(self) -> Literal["bearer", "basic"]:
        return "bearer" if self.bearer else "basic"

    @property
    def variable(self) -> str:
        return self.bearer or self.basic or ""

    def secret_part(self, value: str) -> str:
        """Return the token or the password. A user's name is no secret, and is found in many a file."""
        user, _, password = value.partition(":")
        part = value if self.bearer else user if password in _NO_PASSWORD else password
        return part if len(part) >= MIN_SECRET_CHARS else value


def _by_canonical_host(table: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    found: dict[HostRule, Any] = {}
    for written, credential in table.items():
        try:
            rule = HostRule.parse(str(written))
        except ValueError:
            rule = None
        if rule is None or rule.wildcard:
            cause = "should be one host, such as example.com or example.com:8443, with no scheme, path or *"
            raise problem_at((str(written),), cause)
        if other := next((each for each in found if each.host == rule.host and each.ports & rule.ports), None):
            raise problem_at((str(written),), f"{other} has a credential already")
        if credential is None or isinstance(credential, str):
            raise problem_at((str(written),), _ONE_VARIABLE)
        if len(found) == MAX_HOSTS:
            raise ValueError(f"should have at most {MAX_HOSTS} hosts")
        found[rule] = credential
    return {str(rule): credential for rule, credential in found.items()}


Credentials = Annotated[dict[str, Credential], BeforeValidator(_by_canonical_host)]
CredentialValues = Annotated[dict[VariableName, str], Field(repr=False)]


def values_for(
    credentials: Mapping[str, Credential], environment: Mapping[str, str], *, may_be_unset: bool = False
) -> dict[str, str]:
    """Return the values of the variables that these credentials name. Raises Invalid, which quotes no value."""
    values, problems = {}, []
    for host, credential in credentials.items():
        name = credential.variable
        if name not in environment and may_be_unset:
            continue
        # A value that was read from a file often keeps the file's last line ending, or its byte order mark.
        values[name] = environment.get(name, "").lstrip("\ufeff").strip()
        if fault := _fault_in(credential, values[name]) if name in environment else "is not set: export it":
            problems.append((("credentials", host, credential.scheme), f"the variable {name} {fault}"))
    if problems:
        raise Invalid(problems)
    return values


def _fault_in(credential: Credential, value: str) -> str | None:
    if not value:
        return "is empty"
    if len(value) > MAX_VALUE_CHARS:
        return f"holds more than {MAX_VALUE_CHARS:,} characters"
    if _NOT_TEXT.search(value):
        return "holds a line break, a control character or bytes that are not UTF-8"
    if credential.basic:
        return None if ":" in value else "should hold user:password"
    if not value.isascii():
        return "holds a character outside ASCII, which a bearer token cannot have"
    return 'should hold the token alone, with no space and no "Bearer" before it' if " " in value else None
