"""The process that applies schemas. It answers one line of JSON with another, and ends with its input.

`[schema]` asks whether the schema is usable; `[schema, data, name]` whether the data fits it. The answer
holds a `fault` if not, and the data as `decoded` if that had to be changed.
"""

import contextlib
import functools
import json
import operator
import resource
import signal
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import jsonschema
import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from landlordd.engine.schemas.refs import BadReference, parts_of, put_lists_first, refuse_circles
from landlordd.spec.text import one_line

MEMORY_BYTES = 1024**3
_MAX_ERRORS = 5
_DIALECTS = [getattr(jsonschema, f"Draft{draft}Validator") for draft in (3, 4, 6, 7, 201909, 202012)]

Path = tuple[str | int, ...]

_PATTERNS = FormatChecker(formats=())
_PATTERNS.checks("regex", raises=regex.error)(lambda text: not isinstance(text, str) or bool(regex.compile(text)))


def check(schema: Any) -> dict[str, Any]:
    dialect = _dialect_of(schema, Draft202012Validator)
    if fault := _against_metaschema(schema, dialect):
        return {"fault": fault}
    parts = []
    for part in parts_of(schema):
        if part.is_stray and (fault := _against_metaschema(part.contents, _dialect_of(part.contents, dialect))):
            return {"fault": f"a $ref leads to something that is {fault}"}
        parts.append(part)
    refuse_circles(parts)
    return {}


def _dialect_of(schema: Any, default: Any) -> Any:
    is_named = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    return validator_for(schema, default) if is_named else default


def _against_metaschema(schema: Any, dialect: Any) -> str | None:
    metaschema = dialect(dialect.META_SCHEMA, format_checker=_PATTERNS, registry=Registry())
    error = best_match(metaschema.iter_errors(schema))
    return error and f"not a valid JSON Schema: {_describe(error, '')}"


def accept(schema: Any, data: Any, name: str) -> dict[str, Any]:
    put_lists_first(schema)
    validator = _dialect_of(schema, Draft202012Validator)(schema, registry=Registry())
    holder = [data]
    answer = {}
    while errors := list(validator.iter_errors(holder[0])):
        if not [path for path in _stringless(errors) if _decode(holder, (0, *path))]:
            lines = [_describe(best_match([error]), name) for error in errors[:_MAX_ERRORS]]
            more = [f"and {len(errors) - len(lines):,} more"] if len(errors) > len(lines) else []
            return {"fault": "\n".join(lines + more)}
        answer = {"decoded": holder[0]}
    return answer


def _stringless(errors: Iterable[ValidationError]) -> set[Path]:
    """The places that hold a string where the schema takes none, whatever its text."""
    paths: set[Path] = set()
    for error in errors:
        if error.context:
            paths |= _stringless_in_branches(error.context)
        elif isinstance(error.instance, str) and _takes_no_string(error):
            paths.add(tuple(error.absolute_path))
    return paths


def _takes_no_string(error: ValidationError) -> bool:
    rule: Any = error.validator_value
    if error.validator in ("enum", "const"):
        return not any(isinstance(value, str) for value in (rule if error.validator == "enum" else [rule]))
    return error.validator in ("type", None) or (error.validator == "not" and rule == {"type": "string"})


def _stringless_in_branches(errors: list[ValidationError]) -> set[Path]:
    """Return what would fix some branch of anyOf or oneOf, unless another takes a different string there."""
    branches = defaultdict(list)
    for error in errors:
        branches[tuple(error.relative_schema_path)[:1]].append(error)
    mending: set[Path] = set()
    taken: set[Path] = set()
    for branch in branches.values():
        each = [_stringless([error]) for error in branch]
        paths = set().union(*each)
        taken |= {tuple(error.absolute_path) for error in branch} - paths
        if all(found or tuple(error.absolute_path) in paths for error, found in zip(branch, each, strict=True)):
            mending |= paths
    return mending - taken


def _decode(holder: list[Any], path: Path) -> bool:
    """Put the array or object in the place of the string that spells it. False if it spells none."""
    parent: Any = functools.reduce(operator.getitem, path[:-1], holder)  # type: ignore[arg-type]
    try:
        value = json.loads(parent[path[-1]])
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    if isinstance(value, list | dict):
        parent[path[-1]] = value
    return isinstance(value, list | dict)


def _describe(error: ValidationError, name: str) -> str:
    place = (name + error.json_path.removeprefix("$")).removeprefix(".")
    value = json.dumps(error.instance, ensure_ascii=False)
    shown = value if len(value) <= 100 else value[:99] + "…"
    before, quoted, after = error.message.partition(repr(error.instance))
    message = one_line(before + shown + after, 400) if quoted else f"{one_line(before, 300)} in {shown}"
    return f"{one_line(place)}: {message}" if place else message


def _multiple_of(validator: Any, divisor: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Numbers count as the decimals that JSON wrote. In binary floating point, 19.99 is no multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(divisor)):
        yield ValidationError(f"{instance!r} is not a multiple of {divisor}")


def _answer(line: bytes) -> str:
    try:
        request = json.loads(line)
        return json.dumps(check(*request) if len(request) == 1 else accept(*request))
    except BadReference as error:
        fault = str(error)
    except RecursionError:
        fault = "it is nested too deeply"
    except MemoryError:
        fault = f"checking took more than {MEMORY_BYTES // 1024**2:,} MiB of memory, and was given up"
    except Exception as error:  # the metaschemas let through more than the library can apply
        fault = f"the schema cannot be applied: {one_line(str(error))}"
    return json.dumps({"fault": fault})


def main(cpu_seconds: float) -> None:
    # `re` lacks the \p{Letter} and (?<name>…) of JSON Schema's patterns, and jsonschema has no hook for
    # another engine. The process is ours alone, so nobody else sees the change.
    for module in ("_keywords", "_legacy_keywords", "_utils"):
        vars(sys.modules[f"jsonschema.{module}"])["re"] = regex
    # A subschema can name a dialect of its own, so extending one validator would not do.
    for dialect in _DIALECTS:
        dialect.VALIDATORS["divisibleBy" if "divisibleBy" in dialect.VALIDATORS else "multipleOf"] = _multiple_of
    with contextlib.suppress(ValueError):  # macOS has no such limit, and a lower one may be set already
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # With the daemon gone, there is nothing more to say.
    for line in sys.stdin.buffer:
        # SIGPROF has no handler: the kernel ends the process, even inside C code and with the daemon gone.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        print(_answer(line), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
