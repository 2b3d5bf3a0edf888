"""The pages about job files say what the code does."""

import re
from pathlib import Path

import pytest

from landlordd.spec import documents, paths
from landlordd.spec.contract import MAX_CHECKPOINTS, MAX_CONTRACTS, AgentType, Checkpoint, Contract
from landlordd.spec.job import Budget, Job, Limits
from landlordd.spec.jobfile import read_job

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = DOCS.with_name("examples")
JOB_FILE = (DOCS / "job-file.md").read_text()
REPOSITORIES = (DOCS / "repositories.md").read_text()


def test_the_tables_hold_every_key_and_no_other():
    tables = re.findall(r"^\| Key \|.*?\n\n", JOB_FILE, re.MULTILINE | re.DOTALL)
    listed = [re.findall(r"^\| `(\w+)`", table, re.MULTILINE) for table in tables]
    assert listed == [model.known_keys() for model in (Job, Limits, Budget, Contract, Checkpoint, AgentType)]


@pytest.mark.parametrize(
    "page",
    [JOB_FILE, REPOSITORIES, (DOCS / "environments.md").read_text()],
    ids=["job-file", "repositories", "environments"],
)
def test_the_examples_are_jobs(page):
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert examples
    assert all(read_job(example.encode(), "example").goal for example in examples)


def test_the_stated_limits_are_the_real_ones():
    for count in (documents.MAX_VALUES, documents.MAX_DEPTH, MAX_CONTRACTS, MAX_CHECKPOINTS):
        assert f"| {count:,} " in JOB_FILE
    assert f"| {paths.show_size(documents.MAX_BYTES)} |" in JOB_FILE
    for count in (paths.MAX_FILES, paths.MAX_FOLDERS, paths.MAX_DEPTH, paths.MAX_PATH_BYTES):
        assert f"| {count:,} " in REPOSITORIES
    for size in (paths.MAX_BYTES, paths.MAX_FILE_BYTES):
        assert f"| {paths.show_size(size)} |" in REPOSITORIES


@pytest.mark.parametrize(
    "path", sorted([*EXAMPLES.glob("*.yaml"), *EXAMPLES.glob("*/job.yaml")]), ids=lambda path: path.stem
)
def test_each_example_is_a_job_with_a_cap_and_is_listed(path):
    assert "max_dollars" in read_job(path.read_bytes(), path.name).given()["budget"]
    assert f"]({path.relative_to(EXAMPLES).parts[0]})" in (EXAMPLES / "README.md").read_text()
