"""Harbor's own validator and its sums of usage, on what `logs --format atif` writes: make test-atif

Harbor is installed into a temporary folder without its dependencies, since its trajectory models need only pydantic.
"""

import json
import os
import subprocess
import sys

import pytest

from tests.support.trajectories import varied_job

HARBOR = "harbor==0.26.0"
USAGE = """
import json, pathlib, sys, typing, typing_extensions
typing.TypedDict = typing_extensions.TypedDict  # Before Python 3.12, pydantic takes only this one.
from harbor.utils.trajectory_utils import load_model_usage_from_trajectory
usage = load_model_usage_from_trajectory(pathlib.Path(sys.argv[1]))
print(json.dumps([each.model_dump() for each in usage.values()]))
"""


@pytest.fixture(scope="session")
def harbor(tmp_path_factory):
    """Runs Python with Harbor on its path. It asks for 3.12, but its trajectory models run on 3.11 too."""
    folder = tmp_path_factory.mktemp("harbor")
    flags = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--ignore-requires-python"]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, "--target", folder, HARBOR], check=True)
    env = os.environ | {"PYTHONPATH": str(folder), "HARBOR_TELEMETRY": "0"}
    return lambda *arguments: subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)


def faults(harbor, path):
    done = harbor("-m", "harbor.utils.trajectory_validator", path)
    return done.stdout + done.stderr if done.returncode else None


def test_a_job_and_each_of_its_tenants_pass_as_a_file_and_from_stdout(jobs, logs, harbor, tmp_path):
    result = varied_job(jobs, tmp_path / "source")
    written, printed = tmp_path / "written.json", tmp_path / "printed.json"

    for role in ([], ["looks"], ["retries"]):
        logs(result.id, *role, "-o", written)
        printed.write_text(json.dumps(logs(result.id, *role)))

        assert (faults(harbor, written), faults(harbor, printed)) == (None, None)


def test_harbor_sums_the_steps_to_the_cost_of_the_job(jobs, logs, harbor, tmp_path):
    result = varied_job(jobs, tmp_path / "source")
    logs(result.id, "-o", tmp_path / "trajectory.json")

    usage = json.loads(harbor("-c", USAGE, tmp_path / "trajectory.json").stdout)

    assert sum(each["cost_usd"] for each in usage) == pytest.approx(result.cost.dollars)
    assert sum(each["n_output_tokens"] for each in usage) == result.cost.output_tokens
    assert sum(each["n_cache_tokens"] for each in usage) == result.cost.cache_read_tokens


def test_a_job_with_no_tenant_passes(jobs, logs, harbor, tmp_path):
    jobs.client.wait(jobs.client.submit("Never begins", setup="false").id)

    logs("last", "-o", tmp_path / "trajectory.json")

    assert faults(harbor, tmp_path / "trajectory.json") is None


def test_the_validator_refuses_a_missing_image_and_an_unknown_key(jobs, logs, harbor, tmp_path):
    path = tmp_path / "trajectory.json"
    logs(varied_job(jobs, tmp_path / "source").id, "-o", path)

    (tmp_path / "images").rename(tmp_path / "moved")
    assert "image file does not exist" in faults(harbor, path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"job": "abc"}))
    assert "unexpected field" in faults(harbor, path)
