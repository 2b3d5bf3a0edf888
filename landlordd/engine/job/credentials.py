"""Gives each of a job's `credentials` its value, and stores it.

A value is stored under its host, and passes on only to the very same entry. So no edit of a job can send it to another
host, or let it write.
"""

from collections.abc import Mapping, Sequence

from landlordd.engine.containers.network import network_of
from landlordd.spec.credentials import values_for
from landlordd.spec.event_types import JobWarning
from landlordd.spec.job import Edit, Job, Submission
from landlordd.spec.network import HostRule, permits
from landlordd.spec.text import MIN_SECRET_CHARS
from landlordd.store.journal.journal import Journal

_PREFIX = "credentials."
"""Among a job's secrets, this sets these apart from the variables of `env`, whose names have no dot."""


def credential_values(job: Job, request: Submission | Edit, earlier: Sequence[Journal]) -> dict[str, str]:
    """Return the value for each host: the request's if it names that host, or else an earlier job's. Raises Invalid."""
    asked, values = request.job.credentials if request.job else {}, {}
    for host, credential in job.credentials.items():
        given = request.credential_values if host in asked else {}
        same = next((each for each in earlier if each.state.job.credentials.get(host) == credential), None)
        if same and credential.variable not in given:
            values[host] = same.state.credential_values()[host]
        else:
            values[host] = values_for({host: credential}, given)[credential.variable]
    return values


def keep_credentials(journal: Journal, values: Mapping[str, str]) -> None:
    """Store the values of the job's credentials as it now stands, and warn of each that cannot be used."""
    state, job = journal.state, journal.state.job
    if not values or values == state.credential_values():
        return
    state.set_credential_values(values)
    for host, credential in job.credentials.items():
        if len(secret := credential.secret_part(values[host])) >= MIN_SECRET_CHARS:
            state.add_secrets((), {_PREFIX + credential.variable: secret})
    policies = [network_of(journal), *([job.setup_network] if job.setup else [])]
    for rule in map(HostRule.parse, job.credentials):
        if not any(permits(policy, rule.host, port) for policy in policies for port in rule.ports):
            text = f"credentials: the job does not allow {rule}, so its credential is not used: add the host to network"
            journal.emit(JobWarning(text=text))


def secrets_passed_on(earlier: Journal, owner: int) -> dict[str, str]:
    """Return the secrets that a job of `owner` takes over. Another user's credentials are not among them."""
    secrets = earlier.state.secrets()
    return {name: value for name, value in secrets.items() if earlier.owner == owner or not name.startswith(_PREFIX)}
