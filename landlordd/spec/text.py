"""Makes text from users, models and tenants safe to store, send and show."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

MIN_SECRET_CHARS = 8
"""A shorter value would be found in files by chance."""
_HIDDEN = "[hidden]"
_MIN_LIKENESS = 0.65
_SURROGATE = re.compile("[\ud800-\udfff]")
# Control characters but tab and newline, the marks that reorder a line, and surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b(?:\[[0-9;:]*[mK]|\(B)")
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)")
_CLOSING = re.compile(
    r"(?<![a-z])((?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|reopen(?:s|ed)?)[\s:*_~]*+)"
    r"(?=[\[(<]?(?:[\w.-]{1,100}/[\w.-]{1,100})?[#!]\d|[\[(<]?GH-\d|[\[(<]?https?://\S{1,300}/(?:issues|pulls?)/\d)",
    re.IGNORECASE,
)
_SKIP_CI = re.compile(r"\[((?:skip|no)[\s-]++(?:ci|actions)|(?:ci|actions)[\s-]++skip)]", re.IGNORECASE)


def scrub(value: Any) -> Any:
    """Replace lone surrogates, which UTF-8 cannot hold, throughout a JSON value."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return [scrub(item) for item in value]
    if isinstance(value, dict):
        return {scrub(key): scrub(item) for key, item in value.items()}
    return value


def defuse(text: str) -> str:
    """Spell out every character that a terminal would act on."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def inert(text: str) -> str:
    """Rewrite text so that on a forge it mentions nobody, closes no issue and turns off no CI run."""
    text = _MENTION.sub("@\N{ZERO WIDTH SPACE}", text)
    text = _CLOSING.sub(lambda found: f"{found[1]}{'' if found[1][-1].isspace() else ' '}issue ", text)
    return _SKIP_CI.sub(r"(\1)", text)


def without_colour(text: str) -> str:
    """Drop the escape sequences with which a program colours its output."""
    return _COLOUR.sub("", text)


def one_line(text: str, limit: int = 200) -> str:
    """Return the start of `text`, with each run of white space as one space."""
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def title_of(goal: str) -> str:
    """Return the first line of a goal that is not blank."""
    return one_line(goal.lstrip().partition("\n")[0])


def head_and_tail(text: str, limit: int) -> str:
    """Keep about `limit` characters at most, and replace the middle with a line that says how much is gone."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters dropped …]\n{text[len(text) - half :]}"


def some_of(names: Iterable[str], limit: int = 10) -> str:
    """Write a list for a sentence, such as "a, b and 3 more"."""
    listed = list(names)
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not known, and which known name is nearest, if any is near."""
    name = one_line(name, 80)
    spellings = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=_MIN_LIKENESS)
    longer = [each for each in spellings if len(name) >= 3 and each.startswith(name.lower())]
    nearest = [spellings[each] for each in nearest or longer]
    return f'unknown {kind} "{name}"' + (f' (did you mean "{nearest[0]}"?)' if nearest else "")


def identifier(text: str, limit: int) -> str:
    """Rewrite `text` in the characters that are safe in the name of a tool or a file."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:limit]


def digest(*values: object) -> str:
    """Return a short name that stands for these JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def redact(text: str, secrets: Iterable[str]) -> str:
    """Hides each secret and each line of one. A value of under four characters is no secret."""
    parts = {part for secret in secrets for part in (secret, *secret.splitlines()) if len(part.strip()) >= 4}
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, _HIDDEN)
    if "…" not in text:
        return text
    for part in parts:
        text = _without_starts_of(part, text, "\n[", _HIDDEN)
    # The end of a secret that follows a cut is found in the same way, by reading backwards.
    text = text[::-1]
    for part in parts:
        text = _without_starts_of(part[::-1], text, "\n]", _HIDDEN[::-1])
    return text[::-1]


def _without_starts_of(secret: str, text: str, bracket: str, mask: str) -> str:
    """Hide each start of a secret that runs into an ellipsis, as `one_line` and `head_and_tail` leave them."""
    kept, done, start = [], 0, -1
    while (start := text.find(secret[:MIN_SECRET_CHARS], max(start + 1, done))) >= 0:
        cut = text.find("…", start + MIN_SECRET_CHARS, start + len(secret) + len(bracket))
        if cut >= 0 and secret.startswith(piece := text[start:cut].removesuffix(bracket)):
            kept += [text[done:start], mask]
            done = start + len(piece)
    return "".join([*kept, text[done:]])
