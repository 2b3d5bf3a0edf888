"""`rm`, `gc`, `audit`, `schema` and completion, as a user types them."""

import json
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from landlordd.spec.errors import BadInput
from landlordd.spec.jobfile import read_job
from landlordd.spec.jobschema import job_schema
from tests.support.daemons import LANDLORDCTL
from tests.support.users import IDLE_JOB, WAITING_JOB


def submit(daemon, submission):
    return daemon.client.connection.json("POST", "/v1/jobs", submission)["id"]


def test_rm_removes_all_that_it_is_given_or_none_and_audit_remembers(shared_daemon):
    daemon = shared_daemon
    ended, waiting = daemon.client.wait(submit(daemon, IDLE_JOB)).id, submit(daemon, WAITING_JOB)

    assert "add --force" in daemon.ctl("rm", ended, waiting, status=2).stderr
    assert ended in daemon.ctl("gc", "--dry-run", "--older-than", "0").stdout
    assert [each["name"] for each in daemon.json("rm", "--force", ended, "last", waiting)] == [ended, waiting]
    rows = [line.split() for line in daemon.ctl("audit", waiting).stdout.splitlines()[1:]]
    assert [row[3:5] for row in rows] == [["submit", waiting], ["cancel", waiting], ["rm", waiting]]


def complete(daemon, line):
    """What bash offers for the last word."""
    script = f"""
        eval "$(landlordctl completion bash)"
        COMP_WORDS=({shlex.join(line.split(" "))}); COMP_CWORD={line.count(" ")}
        _landlordctl_completion landlordctl; echo "${{COMPREPLY[@]}}"
    """
    env = daemon.env | {"PATH": f"{Path(LANDLORDCTL).parent}:{daemon.env['PATH']}"}
    return subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, check=True).stdout.split()


def test_bash_completes_jobs_and_never_starts_a_daemon(shared_daemon, idle_daemon):
    job = shared_daemon.client.wait(submit(shared_daemon, IDLE_JOB)).id

    assert complete(shared_daemon, f"landlordctl status {job[:5]}") == [job]
    assert complete(idle_daemon, "landlordctl rm ") == ["last"]
    assert not idle_daemon.state_dir.exists()


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("{goal: x, verify: true, protect: tests/**, env: {A: 1, B: }, network: [a.example]}", True),
        ("{limits: {memory: 2GiB, commandTimeout: 5}, budget: {maxDollars: null}, setup_env: }", True),
        ("contracts: [{role: a, subPrompt: b, checkpoints: [{name: c, schema: true}]}]", True),
        ("contracts: [{role: 1, objective: b}, {role: c, objective: d, dependsOn: 1}]", True),
        ("{gaol: x}", False),
        ("{network: a.example}", False),
        ("{env: {A-B: 1}}", False),
        ("{limits: {memory: lots}}", False),
        ("{limits: {cpus: 0}}", False),
        ("{budget: {max_dollars: -1}}", False),
        ("contracts: [{objective: x}]", False),
        ("contracts: [{role: a, objective: x, maxRetries: -1}]", False),
    ],
)
def test_the_schema_agrees_with_the_reader(text, is_valid):
    try:
        is_read = bool(read_job(text.encode(), "job.yaml", {"B": "b"}))
    except BadInput:
        is_read = False

    assert is_read == jsonschema.Draft202012Validator(job_schema()).is_valid(yaml.safe_load(text)) == is_valid


def test_the_schema_command_needs_no_daemon(idle_daemon):
    schema = json.loads(idle_daemon.ctl("schema").stdout)

    jsonschema.Draft202012Validator.check_schema(schema)
    assert "planned" in schema["properties"]["goal"]["description"].lower()
    assert not idle_daemon.state_dir.exists()
