"""Proves a new `landlord.yaml` with the free check, and offers an agent that repairs it if that fails."""

from dataclasses import dataclass
from typing import Any

from landlordd.agent.prompts import recipe as prompts
from landlordd.cli.console import note
from landlordd.cli.follow import follow, open_client
from landlordd.cli.jobflags import Document, Draft
from landlordd.cli.project import confirm, show_difference
from landlordd.cli.submission import submit_draft
from landlordd.cli.summary import summary
from landlordd.cli.terminal import can_ask
from landlordd.cli.views import Show
from landlordd.client.project.project_file import ProjectFile
from landlordd.client.project.recipe import as_yaml
from landlordd.spec.errors import BadInput
from landlordd.spec.format import QUOTE, dollars
from landlordd.spec.result import JobResult
from landlordd.spec.states import JobStatus, ReasonCode

_ROLE = "repair"
_ENVIRONMENT = ("toolchains", "packages", "services", "env", "setup", "setup_inputs", "start")


@dataclass
class RecipeCheck:
    """This holds a saved recipe while it is checked and repaired."""

    file: ProjectFile
    fields: dict[str, Any]
    show: Show
    max_dollars: float
    """This caps each repair."""
    result: JobResult | None = None
    """This is the last check, or None if the recipe has nothing to check."""

    def run(self) -> None:
        """Check the recipe, and again after each repair that the user saves."""
        while True:
            self.result = self._check() if self.fields.keys() & {"setup", "start", "verify"} else None
            if not (self._is_repairable() and self._wants_repair() and self._repair()):
                return

    def _check(self) -> JobResult:
        result = self._run_job(Draft.of_document(Document(self.file.name, self.file.data)), "check")
        self.show("\n".join(["", *summary(result, with_next_steps=False), ""]))
        return result

    def _run_job(self, draft: Draft, mode: str) -> JobResult:
        # Nobody would read the outcome once this command is gone.
        source = {"source": str(self.file.path.parent)}
        started = submit_draft(draft, source, {"mode": mode}, self.show, cancel_on_exit=True)
        return follow(started.client, started.result.id, self.show, opening=started.opening, hold=True)

    def _is_repairable(self) -> bool:
        if self.result is None or self.result.status == JobStatus.COMPLETE:
            return "verify" not in self.fields
        return self.result.reason_code == ReasonCode.SETUP

    def _wants_repair(self) -> bool:
        if not can_ask():
            return False
        if any(finding.name == "credentials" and not finding.ok for finding in open_client(renew=True).checks()):
            note("With a key for a model, init would offer an agent that repairs the recipe.")
            return False
        return confirm(f"Let an agent repair the recipe, for at most {dollars(self.max_dollars)}?")

    def _repair(self) -> bool:
        """Returns True if the user saved a new recipe. A model's commands run only after that."""
        result = self._run_job(self._repair_job(), "run")
        proposal = result.tenants[_ROLE].output if result.status == JobStatus.COMPLETE else None
        if not isinstance(proposal, dict):
            note("\n".join(["", *summary(result, with_next_steps=False), "", "The agent gave no recipe."]))
            return False
        explanation = [f"{QUOTE} {line}" for line in str(proposal.pop("explanation")).strip().split("\n")]
        note("\n".join(["", f"For {dollars(result.cost.dollars)}, the agent says:", *explanation, ""]))
        fields = {key: value for key, value in (self.fields | proposal).items() if value}
        if fields == self.fields:
            note("It proposes no change.")
            return False
        repaired = ProjectFile(self.file.path, as_yaml(fields).encode())
        show_difference(self.file, repaired)
        try:
            _ = repaired.fields
        except BadInput as error:
            note(f"That recipe is not valid, so it was not saved: {error}")
            return False
        if not confirm("Save this and check it? Its setup will run with the network."):
            return False
        if ProjectFile.read(self.file.path.parent) != self.file:
            raise BadInput(f"{self.file.name} was edited meanwhile, so it is left as it is")
        repaired.save(replace=True)
        self.file, self.fields = repaired, fields
        return True

    def _repair_job(self) -> Draft:
        check = self.result
        is_installed = check is None or check.status == JobStatus.COMPLETE or bool(check.checks)
        failure = (
            ("\n".join(each.output for each in check.checks if not each.passed) or check.reason) if check else None
        )
        contract = {
            "role": _ROLE,
            "objective": prompts.task(self.file.text, failure, is_installed=is_installed),
            "agent_type": _ROLE,
            "agent": "landlord",
            "output_schema": prompts.OUTPUT_SCHEMA,
            "max_retries": 0,
        }
        agent = {
            "system_prompt": prompts.SYSTEM,
            "tools": ["file_read", "file_search", "bash"],
            "delivers_files": False,
        }
        fields = {key: self.fields[key] for key in _ENVIRONMENT if is_installed and key in self.fields}
        fields |= {"contracts": [contract], "agent_types": {_ROLE: agent}, "network": "none"}
        return Draft(fields=fields | {"budget": {"max_dollars": self.max_dollars}})
