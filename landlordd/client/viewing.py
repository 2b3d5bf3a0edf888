"""The calls of `Client` that give a job arranged for reading, as the dashboard shows it."""

from landlordd.client.connection import Connection, job_path
from landlordd.spec.events import Event
from landlordd.spec.views import CheckRun, Overview, Report, Review, Spending


class ViewCalls:
    connection: Connection

    def overview(self, job: str) -> Overview:
        """The result, with the graph, the timeline and the network decisions."""
        return Overview.model_validate(self.connection.json("GET", job_path(job, "overview")))

    def spend(self, job: str) -> Spending:
        """Over time, and by model."""
        return Spending.model_validate(self.connection.json("GET", job_path(job, "spend")))

    def check_runs(self, job: str) -> list[CheckRun]:
        """The latest runs of its `verify` commands."""
        return [CheckRun.model_validate(row) for row in self.connection.json("GET", job_path(job, "checks"))]

    def activity(self, job: str) -> list[Event]:
        """The latest events, without tool calls and allowed connections."""
        return [Event.model_validate(row) for row in self.connection.json("GET", job_path(job, "activity"))]

    def review(self, job: str, role: str | None = None) -> Review:
        """The diff by file, cut to a size that can be read."""
        return Review.model_validate(self.connection.json("GET", job_path(job, "review"), query={"role": role}))

    def report(self, job: str) -> Report:
        """All the views and transcripts, with the values of `env` and `setup_env` hidden."""
        return Report.model_validate(self.connection.json("GET", job_path(job, "report")))
