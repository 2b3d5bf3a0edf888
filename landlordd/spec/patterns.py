"""Matches paths against a job's gitignore patterns."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from pathspec import GitIgnoreSpec

from landlordd.spec.commands import paths_named
from landlordd.spec.text import scrub

_MANIFEST = re.compile(
    r"""(?:.*/)?(?:
      [^/]*(?:requirements|constraints)[^/]*\.(?:txt|in) | requirements/[^/]+\.(?:txt|in)
    | pyproject\.toml | setup\.(?:py|cfg) | Pipfile(?:\.lock)? | (?:uv|poetry|pdm|pixi)\.lock | pylock[^/]*\.toml
    | environment\.ya?ml | package(?:-lock)?\.json | npm-shrinkwrap\.json | yarn\.lock | pnpm-(?:lock|workspace)\.yaml
    | bun\.lockb? | deno\.(?:jsonc?|lock) | Cargo\.(?:toml|lock) | go\.(?:mod|sum|work) | pom\.xml
    | (?:build|settings)\.gradle(?:\.kts)? | gradle\.lockfile | libs\.versions\.toml | Gemfile(?:\.lock)?
    | [^/]+\.(?:gemspec|csproj) | packages\.lock\.json | composer\.(?:json|lock) | mix\.(?:exs|lock)
    | conanfile\.(?:txt|py) | vcpkg\.json | pubspec\.(?:yaml|lock) | Package\.(?:swift|resolved))""",
    re.VERBOSE | re.DOTALL,
)


def setup_input_matcher(command: str, patterns: Sequence[str]) -> Callable[[str], bool]:
    """The job's `setup_inputs` decide. By default they are the usual manifests and the files that setup names."""
    if patterns:
        matches = matcher(patterns)
        return lambda path: matches(scrub(path))
    named = paths_named(command)
    return lambda path: path in named or bool(_MANIFEST.fullmatch(path))


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    # RE2 takes linear time whatever the pattern. A newline in a name must not end what `**` matches.
    spec = GitIgnoreSpec.from_lines((form for each in patterns for form in _forms(_composed(each))), backend="re2")
    return lambda name: spec.match_file(_composed(name).replace("\n", "\ufffd"))


def _forms(pattern: str) -> list[str]:
    """Brackets are a set of characters to git, and part of the name in a path such as app/[id]/page.tsx."""
    return list(
        dict.fromkeys([pattern, re.sub(r"\\.|([][])", lambda found: "\\" * bool(found[1]) + found[0], pattern)])
    )


def _composed(text: str) -> str:
    """An accented letter has two spellings, and macOS takes them for one."""
    return unicodedata.normalize("NFC", text)
