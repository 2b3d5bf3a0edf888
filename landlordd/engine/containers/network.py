"""A job's network as it stands now, and the events that record each decision on it."""

from collections import Counter

from landlordd.sandbox.egress.proxy import Decision, HostCredential, Proxy
from landlordd.spec.errors import BadInput
from landlordd.spec.event_types import EgressAllowed, EgressDenied, HostAllowed, JobWarning
from landlordd.spec.network import HostRule, Policy, describe, is_within, lowered, with_hosts
from landlordd.spec.settings import Settings
from landlordd.store.journal.journal import Journal

# A tenant can connect in a loop, and must not be able to fill the journal that way.
EVENTS_PER_HOST = 20
EVENTS_PER_ATTEMPT = 1000
_REFUSALS_TOLD = 5


def network_of(journal: Journal, policy: Policy | None = None) -> Policy:
    """Return the job's policy, or the one given, with the hosts that its user has allowed since."""
    return with_hosts(policy or journal.state.network(), journal.state.allowed_hosts())


def credentials_of(journal: Journal) -> list[HostCredential]:
    named = journal.state.job.credentials
    values = journal.state.credential_values() if named else {}
    return [HostCredential(HostRule.parse(host), credential, values[host]) for host, credential in named.items()]


def allowable(settings: Settings, host: str) -> str:
    """Return the rule in its one spelling. Raises BadInput."""
    try:
        rule = str(HostRule.parse(host))
    except ValueError as error:
        raise BadInput(str(error)) from None
    if not is_within([rule], ceiling := settings.ceilings.network):
        raise BadInput(f"{rule} is outside the operator's ceiling on the network ({describe(ceiling)})")
    return rule


def allow(journal: Journal, rule: str) -> None:
    with journal.transaction():
        journal.state.allow_host(rule)
        journal.emit(HostAllowed(host=rule))


class Network:
    """This is the network of one attempt or check, under the job's policy unless another is given."""

    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        role: str | None,
        policy: Policy | None = None,
        *,
        has_credentials: bool = True,
    ) -> None:
        def allowed() -> Policy:
            # The operator may have lowered the ceiling since a host was allowed.
            return lowered(network_of(journal, policy), settings.ceilings.network)

        credentials = credentials_of(journal) if has_credentials else []
        self.proxy = Proxy(settings, allowed, self._report, job=journal.job, credentials=credentials, notify=self._note)
        self._journal = journal
        self._policy = policy
        self._role = role
        self._reported: Counter[Decision] = Counter()
        self._refusals: dict[str, None] = {}
        self.refused: dict[str, None] = {}
        """The first few hosts that were refused."""

    @property
    def policy(self) -> Policy:
        return network_of(self._journal, self._policy)

    def with_refusals(self, text: str) -> str:
        """Add a line on each host that was refused since the last time: curl and git do not show the proxy's reason."""
        refusals, self._refusals = self._refusals, {}
        lines = [line for line in refusals if line not in text]
        return "\n".join([text.removesuffix("\n"), *lines]) if lines else text

    def _note(self, refusal: str) -> None:
        if len(self._refusals) < _REFUSALS_TOLD:
            self._refusals[refusal] = None

    def _report(self, decision: Decision) -> None:
        journal = self._journal
        if not decision.allowed:
            self._note(decision.explain(journal.job))
        if not decision.allowed and len(self.refused) < _REFUSALS_TOLD:
            self.refused[decision.host] = None
        if self._reported[decision] >= EVENTS_PER_HOST or (count := self._reported.total()) > EVENTS_PER_ATTEMPT:
            return
        self._reported[decision] += 1
        host, port, role = decision.host, decision.port, self._role
        if count == EVENTS_PER_ATTEMPT:
            text = f"{self._role or 'a container'} made so many connections that further ones are not listed"
            journal.emit(JobWarning(text=text))
        elif decision.allowed:
            journal.emit(EgressAllowed(host=host, port=port, role=role))
        else:
            journal.emit(EgressDenied(host=host, port=port, role=role, reason=decision.reason, allow=decision.allow))
