"""Fetches from `origin` and pushes to it. No push is ever forced."""

import re
from urllib.parse import urlsplit

from landlordd.client.git.command import Git, GitFailed
from landlordd.spec.text import redact

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_TOKEN_VARIABLE = "LANDLORD_FORGE_TOKEN"
_HELPER = f'!f() {{ test "$1" = get && echo username=x-access-token && echo "password=${_TOKEN_VARIABLE}"; }}; f'


class Remote:
    """This is the remote `origin`. It is reached with the user's own git credentials, or else with the forge's token.

    Every method raises GitFailed.
    """

    def __init__(self, git: Git, site: str, token: str) -> None:
        self._git = git.configured([], {"GIT_TERMINAL_PROMPT": "0"})
        self._token = token
        address = urlsplit(site)
        # The user's own helpers are switched off, or git would have them store the token.
        helpers = [("credential.helper", ""), (f"credential.{address.scheme}://{address.netloc}.helper", _HELPER)]
        self._with_token = self._git.configured(helpers, {_TOKEN_VARIABLE: token})

    def fetch(self, branch: str) -> str | None:
        """Update `origin/BRANCH` and return its commit, or None if origin has no such branch."""
        ref, tracking = f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"
        listed = (line.partition("\t") for line in self._run("ls-remote", "origin", ref).split("\n"))
        commit = next((commit for commit, _, name in listed if name == ref), None)
        if commit is None or commit == self._git.commit_of(tracking):
            return commit
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-auto-gc")
        self._run("fetch", *options, "origin", f"+{ref}:{tracking}")
        return self._git.commit_of(tracking)

    def push(self, commit: str, branch: str, *, has_lfs_files: bool) -> None:
        if has_lfs_files:  # The hook that would do this does not run.
            self._run("lfs", "push", "origin", commit)
        self._run(
            "push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "origin", f"{commit}:refs/heads/{branch}"
        )

    def _run(self, *arguments: str) -> str:
        try:
            return self._run_with_either_credentials(*arguments)
        except GitFailed as error:  # Git passes on what the server says, and may quote a URL with its user name.
            raise GitFailed(_CREDENTIALS.sub("", redact(str(error), [self._token]))) from None

    def _run_with_either_credentials(self, *arguments: str) -> str:
        try:
            return self._git.line(*arguments)
        except GitFailed:
            url = self._git.line("remote", "get-url", *(["--push"] if "push" in arguments else []), "origin")
            if not url.startswith(("http://", "https://")):
                raise
        return self._with_token.line(*arguments)
