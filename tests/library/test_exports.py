import ast
import subprocess
import sys
from pathlib import Path

import landlordd
from landlordd.spec.fields import JobFields


def test_importing_the_package_loads_nothing_else():
    code = "import sys, landlordd; print([name for name in sys.modules if name.startswith(('landlordd.', 'pydantic'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_a_type_checker_sees_the_very_names_that_are_exported():
    module = ast.parse(Path(landlordd.__file__).read_text())
    (typed,) = [node.body for node in module.body if isinstance(node, ast.If)]
    seen = {
        alias.asname: getattr(__import__(each.module, fromlist="*"), alias.name)
        for each in typed
        for alias in each.names
    }

    assert seen == {name: getattr(landlordd, name) for name in dir(landlordd)}
    assert not hasattr(landlordd, "orchestrat")


def test_every_field_of_a_job_is_a_typed_keyword():
    assert {"project", "goal", "contracts", *JobFields.__annotations__} == set(landlordd.Job.model_fields)
