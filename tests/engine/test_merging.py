"""Where files meet: merges, and the integrator."""

import re

import pytest

from landlordd.testing import bash, claim, offered, say, write
from tests.support.engines import contract, statuses

pytestmark = pytest.mark.fast

INTEGRATOR = offered("emit_checkpoint__integrated")
DROP_MARKERS = "sed -i -E '/^(<{7}|={7}|>{7}|[|]{7})/d' "


@pytest.mark.docker
async def test_files_that_merge_cleanly_but_fail_their_check_get_an_integrator(rig, model):
    model.script("<rename>", [write("lib.py", "def new(): pass\n") + claim("done")])
    model.script("<caller>", [write("app.py", "from lib import old\n") + claim("done")])
    model.script(
        INTEGRATOR,
        [
            write("app.py", "") + write("locked", "") + claim("integrated"),
            bash("rm locked; echo 'from lib import new' > app.py") + claim("integrated"),
        ],
    )

    result = await rig.run(
        contract("rename", {"name": "done", "verify": "python3 -c 'from lib import new'"}, protect=["locked"]),
        contract("caller", {"name": "done", "verify": "python3 app.py"}),
        source={"lib.py": "def old(): pass\n"},
    )

    assert statuses(result) == {"rename": "complete", "caller": "complete", "integrate": "complete"}
    first, second = model.requests_for(INTEGRATOR)
    assert "ImportError" in first.first_message
    assert "protected" in second.results[2].text
    assert rig.files(result.id)["app.py"] == "from lib import new\n"
    assert [check.passed for check in result.checks] == [True, True]


async def test_ten_appends_share_one_integrator_and_leave_no_marker(rig, model):
    roles = [f"t{number}" for number in range(10)]
    for role in roles:
        model.script(f"<{role}>", [bash(f"echo {role} >> CHANGES") + claim("done")])
    model.script(INTEGRATOR, [claim("integrated"), bash(DROP_MARKERS + "CHANGES") + claim("integrated")])
    manual = "<<<<<<< yours\na\n=======\nb\n>>>>>>> theirs\n"

    result = await rig.run(*map(contract, roles), source={"CHANGES": "start\n", "conflicts.md": manual})

    assert list(result.tenants) == [*roles, "integrate"]
    assert model.requests_for(INTEGRATOR)[1].results[0].text.endswith("still in: CHANGES.")
    files = rig.files(result.id)
    assert sorted(files["CHANGES"].split()) == ["start", *roles]
    assert files["conflicts.md"] == manual


async def test_a_conflict_under_two_dependents_is_settled_once_before_they_start(rig, model):
    for role in "ab":
        model.script(f"<{role}>", [write("shared", f"{role}\n") + claim("done")])
    model.script("<c>", [write("c", "") + claim("done")])
    model.script("<after", lambda request: bash(f"cp shared {request.first_message[1:7]}") + claim("done"))
    model.script(INTEGRATOR, [write("shared", "both\n") + claim("integrated")])

    result = await rig.run(
        *map(contract, "abc"),
        contract("after1", depends_on=["a", "b", "c"]),
        contract("after2", depends_on=["a", "b"]),
    )

    assert result.status == "complete"
    assert len(model.requests_for(INTEGRATOR)) == 1
    assert rig.files(result.id) == {"shared": "both\n", "after1": "both\n", "after2": "both\n", "c": ""}


async def test_conflicts_with_no_markers_must_each_be_settled_by_name(rig, model):
    source = {"logo.bin": b"\0base", "notes": "base\n", "old": "a line that is long enough\n" * 9}
    model.script("<a>", [bash(r"printf '\0a' > logo.bin; echo more >> notes; touch x; mv old left") + claim("done")])
    model.script("<b>", [bash(r"printf '\0b' > logo.bin; rm notes; mkdir x; touch x/y; mv old right") + claim("done")])

    def settle(request):
        schema = request.tools["emit_checkpoint__integrated"]["input_schema"]
        paths = schema["properties"]["settled"]["required"]
        return claim("integrated", {"settled": dict.fromkeys(paths, "kept one side")})

    def look(request):
        sides = re.findall(r"/workspace/\.landlord/conflicts/\S+", request.first_message.split("- logo.bin")[1])
        return bash(f"cat {' '.join(sides[:3])} | tr -d '\\0'") + claim("integrated")

    model.script(INTEGRATOR, [look, settle])

    result = await rig.run(contract("a"), contract("b"), source=source)

    assert result.status == "complete"
    sides, unnamed = model.requests_for(INTEGRATOR)[1].results
    assert (sides.text, unnamed.is_error) == ("baseab", True)
    assert {"logo.bin", "notes", "x"} < set(result.artifacts["integrate"]["integrated"]["settled"])


async def test_if_the_integrator_escalates_the_last_clean_merge_is_delivered(rig, model):
    for role in "ab":
        model.script(f"<{role}>", [write("shared", role) + write(role, "") + claim("done")])
    model.script(INTEGRATOR, lambda _: say("I give up."))

    result = await rig.run(contract("a"), contract("b"), verify="false")

    assert (result.status, result.reason_code, result.left_out) == ("partial", "escalated", ["b"])
    assert "left out of the files: b" in result.reason
    assert rig.files(result.id) == {"shared": "a", "a": ""}
    assert result.checks == []


async def test_a_follow_up_has_the_files_the_settings_and_a_summary(rig, model):
    model.script("First", [write("a.txt", "A"), say("I wrote A.")])
    model.script("Second goal", [bash('echo "$(cat a.txt)$SUFFIX" > b.txt'), say("Done.")])
    first = await rig.run(goal="First", source={"z": ""}, env={"SUFFIX": "B"}, how={"mode": "single"})

    second = await rig.run(goal="Second goal", how={"mode": "single", "follows": first.id})

    assert rig.files(second.id) == {"z": "", "a.txt": "A", "b.txt": "AB\n"}
    assert [change.path for change in second.changes.listed] == ["b.txt"]
    assert "I wrote A." in model.requests[2].first_message
