"""Puts a job's result into the words that the terminal, the dashboard, the reports and the MCP server lead with."""

import re
from collections.abc import Callable

from pydantic import BaseModel

from landlordd.spec.format import count
from landlordd.spec.result import JobResult
from landlordd.spec.text import one_line

BEFORE = {"failed": "fails without the change", "passed": "passes without the change too"}
"""These are the words for a check's `before`."""

_NO_SUMMARY = "No agent gave a summary"
_ESCALATED = re.compile(r"\A(.*?) escalated: ")
_INTEGRATOR = re.compile(r"(?:\A|(?<= by ))integrate(?:#\d+)?(?=[ ;]|\Z)")


class Verdict(BaseModel):
    """A verdict says in plain words what was shown about a job, or why it stopped.

    Landlord wrote `title` and `finding`. The other fields hold text from users and agents.
    """

    title: str = ""
    """This is empty where the job has neither `evidence` nor a `cause`."""
    command: str | None = None
    """This is the check that the finding is about."""
    finding: str = ""
    reason: str | None = None
    summary: str | None = None
    """This is the agents' summary, without what the reason already says."""

    def sentence(self, code: Callable[[str], str] = lambda command: f"`{one_line(command)}`") -> str:
        """Return the title and the finding, or "" if there is no title. `code` quotes the command."""
        rest = f"{code(self.command)} {self.finding}" if self.command else self.finding
        return f"{self.title}: {rest}." if rest else f"{self.title}." * bool(self.title)


def verdict_of(result: JobResult) -> Verdict:
    verdict = _of_cause(result) if result.cause else _of_evidence(result)
    verdict.reason, verdict.summary = _plain_reason(result), _new_in_summary(result)
    return verdict


def _of_cause(result: JobResult) -> Verdict:
    if result.cause == "gave_up":
        return Verdict(title="An agent gave up and needs your answer")
    return Verdict(title="The evidence that you required is missing")


def _of_evidence(result: JobResult) -> Verdict:
    passed = [check for check in result.checks if check.passed]
    if result.evidence == "unchanged" and result.tenants:  # A plan, or a check of the environment, has no tenants.
        return Verdict(title="No file changed")
    if result.evidence == "unchecked":
        return Verdict(title="Not checked", finding="no verify command ran on this change")
    if result.evidence == "proven" and (proofs := [check for check in passed if check.before == "failed"]):
        return Verdict(
            title="Proven", command=proofs[0].command, finding="fails without this change and passes with it"
        )
    if result.evidence != "checked" or not passed:
        return Verdict()
    compared = [check for check in passed if check.before]
    if not compared:
        finding = "passes, but was not run without this change"
        return Verdict(title="Checked, not proven", command=passed[0].command, finding=finding)
    others = f"and {count(len(compared) - 1, 'other check')} pass" if compared[1:] else "passes"
    return Verdict(
        title="Checked, not proven", command=compared[0].command, finding=f"{others} without this change too"
    )


def _plain_reason(result: JobResult) -> str | None:
    """The stored reason keeps the engine's terms, since programs match on them. An agent's own words stay whole."""
    if not result.reason or result.cause == "gave_up" or result.reason_code != "escalated":
        return result.reason
    first, newline, rest = result.reason.strip().partition("\n")
    first = _ESCALATED.sub(r"\1 could not finish: ", first)
    if any(tenant.checkpoints == ["integrated"] for tenant in result.tenants.values()):  # A user may take the role too.
        first = _INTEGRATOR.sub("the agent that fixes the merged files", first)
    return first + newline + rest


def _new_in_summary(result: JobResult) -> str | None:
    summary, reason = result.summary or "", result.reason or ""
    accounts = {role: tenant.summary for role, tenant in result.tenants.items() if tenant.summary}
    if summary.strip() in reason or (summary.startswith(_NO_SUMMARY) and not accounts):
        return None
    for role, account in accounts.items():
        if account in reason:
            summary = f"{summary}\n\n".replace(f"{role}: {account}\n\n", "")
    return summary.strip() or None


def output_of(result: JobResult) -> object:
    """Return what a workflow returned or a lone tenant handed in, or None if the summary says the same."""
    if result.is_value_in_summary:
        return None
    outputs = [tenant.output for tenant in result.tenants.values()]
    output = outputs[0] if result.value is None and len(outputs) == 1 else result.value
    return None if isinstance(output, str) and output.strip() in ("", (result.summary or "").strip()) else output
