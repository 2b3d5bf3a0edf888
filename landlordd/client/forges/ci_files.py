"""Says which changes a forge would act on by itself, with the repository's secrets, as soon as they are pushed."""

import re
from collections.abc import Iterable

_CI_CONFIGURATION = re.compile(
    r"""\.(?:github|gitea|forgejo)(?:/(?:workflows|actions)(?:/.*)?)?
    | \.(?:circleci|buildkite|woodpecker|semaphore|teamcity|tekton|azure-pipelines|builds)(?:/.*)?
    | \.?(?:gitlab-ci|travis|drone|woodpecker|cirrus|appveyor|readthedocs|bitbucket-pipelines)\.(?:ya?ml|star|jsonnet)
    | (?:.*/)?(?:action|azure-pipelines[^/]*|cloudbuild|buildspec)\.ya?ml
    | (?:.*/)?Jenkinsfile[^/]*""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def ci_configuration(paths: Iterable[str]) -> list[str]:
    """A folder's own name counts too, since a link may stand in its place."""
    return sorted(filter(_CI_CONFIGURATION.fullmatch, paths))
