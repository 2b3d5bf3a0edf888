"""Works out from a repository's `origin` which forge it is on, and finds the user's token for that forge."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from landlordd.client.forges import gitea, github
from landlordd.client.forges.protocol import Forge, ForgeRepository
from landlordd.client.forges.rest import RestApi
from landlordd.client.git.command import Git
from landlordd.client.git.remote import Remote
from landlordd.spec.errors import BadInput
from landlordd.spec.fingerprints import FORGE_TOKENS
from landlordd.spec.text import one_line

_KNOWN_HOSTS = {"github.com": "github", "codeberg.org": "gitea", "gitea.com": "gitea"}
_KINDS = {"github": "github", "gitea": "gitea", "forgejo": "gitea"}
_SCP_STYLE = re.compile(r"(?:[^@/:]+@)?([^@/:]+):(?!//)(.+)")
_NAME = re.compile(r"(.*?)/?((?!\.\.?/)[\w.-]+/(?!\.\.?\Z)[\w.-]+)", re.ASCII)


@dataclass(frozen=True)
class ForgeRemote:
    """This is the user's repository, with the forge and the git remote that its `origin` stands for."""

    git: Git
    forge: Forge
    remote: Remote = field(repr=False)


@contextmanager
def open_origin(git: Git) -> Iterator[ForgeRemote]:
    """Raises BadInput."""
    kind, repository = locate(git)
    token, token_name = _token(kind, urlsplit(repository.site).netloc)
    module = github if kind == "github" else gitea
    with closing(RestApi(module.api_url(repository.site), token, token_name, module.HEADERS)) as api:
        forge: Forge = github.GitHub(repository, api) if kind == "github" else gitea.Gitea(repository, api)
        yield ForgeRemote(git, forge, Remote(git, repository.site, token))


def locate(git: Git) -> tuple[str, ForgeRepository]:
    """Return the kind of forge, and the repository on it. Raises BadInput."""
    if "remote.origin.url" not in git.config:
        raise BadInput('this repository has no remote named "origin": add one with git remote add origin URL')
    # `insteadOf` may expand a short name into the address, or replace the address with a local mirror.
    urls = (git.line("remote", "get-url", "origin"), git.config["remote.origin.url"])
    repository = next(filter(None, map(repository_at, urls)), None)
    if repository is None:
        raise BadInput(
            "origin's URL names no repository on a forge: "
            "run git remote set-url origin https://HOST/OWNER/REPOSITORY.git"
        )
    if site := git.config.get("landlord.url", "").strip().rstrip("/"):
        if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", site):
            raise BadInput("git config landlord.url should be the forge's web address, such as https://git.example.com")
        repository = ForgeRepository(site, repository.name)
    host, named = urlsplit(repository.site).netloc, git.config.get("landlord.forge", "").strip().lower()
    if named and named not in _KINDS:
        raise BadInput(f'git config landlord.forge should be github or gitea, not "{one_line(named, 40)}"')
    # No guess is made from a name such as gitea.example.com, since a token would then go to whoever has that name.
    kind = _KNOWN_HOSTS.get(host) or ("github" if host.endswith(".ghe.com") else _KINDS.get(named))
    if kind is None:
        raise BadInput(f"cannot tell which kind of forge {host} is: run git config landlord.forge github, or gitea")
    return kind, repository


def repository_at(url: str) -> ForgeRepository | None:
    """Read a git URL. The web address for one that uses SSH is taken to be HTTPS on the same host."""
    if scp := _SCP_STYLE.fullmatch(url := url.strip()):
        url = f"ssh://{scp[1]}/{scp[2].lstrip('/')}"
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    found = _NAME.fullmatch(parts.path.rstrip("/").removesuffix(".git"))
    if not (host and found and re.fullmatch(r"[\w.:-]+", host, re.ASCII)):
        return None
    host = "github.com" if host in ("www.github.com", "ssh.github.com") else f"[{host}]" if ":" in host else host
    if parts.scheme in ("ssh", "git", "git+ssh"):
        return ForgeRepository(f"https://{host}", found[2])
    if parts.scheme not in ("http", "https"):
        return None
    is_usual_port = port in (None, 443 if parts.scheme == "https" else 80)
    return ForgeRepository(f"{parts.scheme}://{host}{'' if is_usual_port else f':{port}'}{found[1]}", found[2])


def _token(kind: str, host: str) -> tuple[str, str]:
    """Return the token, and what messages call it."""
    names = FORGE_TOKENS[kind]
    token, name = next(((value, name) for name in names if (value := os.environ.get(name, "").strip())), ("", ""))
    if not token and kind == "github":
        with suppress(OSError, subprocess.SubprocessError):
            command = ["gh", "auth", "token", "--hostname", host]
            done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
            token, name = done.stdout.strip(), "the token of gh"
    if not token:
        cure = f"set {names[0]}" + (", or run gh auth login" if kind == "github" else "")
        raise BadInput(f"there is no token for {host}: {cure}")
    if not re.fullmatch(r"[!-~]+", token):
        raise BadInput(f"{name} holds a space or a character that no token has")
    return token, name
