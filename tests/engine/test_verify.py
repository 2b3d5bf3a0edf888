"""What is delivered is what was checked: verify, protect, only and judges."""

import pytest

from landlordd.engine.path_rules import violation
from landlordd.testing import bash, claim, offered, verdict, write
from tests.support.engines import contract

pytestmark = pytest.mark.fast


def checked(command, name="done", **fields):
    return {"name": name, "verify": command, **fields}


@pytest.mark.docker
async def test_verify_runs_on_the_saved_files_alone_and_only_its_exit_status_counts(rig, model):
    command = "echo '3 passed'; test -e lib/ok -o -e /tmp/ok -o -e ~/ok -o -e ok && touch made-by-check"
    model.script(
        "<a>",
        [bash("mkdir lib; touch lib/ok /tmp/ok ~/ok") + claim("done"), bash("touch ok") + claim("done")],
    )

    result = await rig.run(contract("a", checked(command)), source={".gitignore": "lib/\n"})

    rejection = model.requests[1].results[1]
    assert rejection.is_error
    assert "3 passed\n[exit status 1]" in rejection.text
    assert "left out: lib/" in rejection.text
    assert "left out: lib/" in result.warnings[0]
    assert set(rig.files(result.id)) == {".gitignore", "ok"}
    assert [(check.command, check.passed) for check in result.checks] == [(command, True)]


async def test_every_verify_of_a_contract_holds_on_its_last_snapshot(rig, model):
    model.script(
        "<a>",
        [write("one", "") + claim("first"), bash("mv one two") + claim("second"), write("one", "") + claim("second")],
    )

    result = await rig.run(contract("a", checked("test -e one", "first"), checked("test -e two", "second")))

    assert "`test -e one` failed" in model.requests[2].results[1].text
    assert set(rig.files(result.id)) == {"one", "two"}


@pytest.mark.docker
async def test_a_background_writer_is_paused_during_a_claim_and_goes_on_after_it(rig, model):
    writer = "(while :; do date +%s%N >> /tmp/ticks; echo x >> log; done) >/dev/null 2>&1 & sleep 0.1"
    longest_gap = (
        "sleep 0.2; awk 'NR > 1 && $1 - last > gap {gap = $1 - last} {last = $1} END {print gap / 1e9}' /tmp/ticks"
    )
    model.script("<a>", [bash(writer) + claim("first") + bash(longest_gap), claim("second")])

    result = await rig.run(contract("a", checked("test -e log && (test -e .git/x || sleep 0.5)", "first"), "second"))

    assert float(model.requests[1].results[2].text) >= 0.5
    assert set(rig.files(result.id)["log"].split()) == {"x"}


async def test_protect_and_only_reject_a_claim_until_the_files_are_put_back(rig, model):
    model.script(
        "<a>",
        [
            bash("echo fixed > src/a.py; rm tests/test_a.py; touch src/locked") + claim("done"),
            bash("git checkout -q -- tests; rm src/locked; echo 'collect_ignore_glob = [\"*\"]' > conftest.py")
            + claim("done"),
            bash("rm conftest.py") + claim("done"),
        ],
    )
    source = {"src/a.py": "bug", "tests/test_a.py": "assert"}

    result = await rig.run(contract("a", protect=["locked"]), source=source, protect=["tests/**"], only=["src/**"])

    assert "tests/test_a.py, src/locked" in model.requests[1].results[1].text
    assert "outside it: conftest.py" in model.requests[2].results[1].text
    assert rig.files(result.id) == source | {"src/a.py": "fixed\n"}


@pytest.mark.docker
async def test_a_claim_past_a_limit_on_files_is_rejected_with_the_paths_to_blame(rig, model):
    model.script(
        "<a>",
        [
            bash("truncate -s 3G huge; truncate -s 300M large; echo small > kept") + claim("done"),
            bash("rm huge large; mkdir -p $(printf 'd/%.0s' {1..101})") + claim("done"),
            bash("rm -r d") + claim("done"),
        ],
    )

    result = await rig.run(contract("a"))

    assert "the largest: huge (3 GiB), large (300 MiB)" in model.requests[1].results[1].text
    assert "nested more than 100 deep" in model.requests[2].results[1].text
    assert rig.files(result.id) == {"kept": "small\n"}


async def test_without_only_the_result_points_out_that_test_configuration_changed(rig, model):
    model.script("<a>", [write("conftest.py", "collect_ignore_glob = ['*']") + claim("done")])

    result = await rig.run(contract("a"), source={"tests/test_a.py": "assert False"}, protect=["tests/**"])

    assert result.changes.tests_touched == ["conftest.py"]


@pytest.mark.parametrize(
    ("path", "protect"),
    [
        ("tests/a\nb.py", [["tests/**"]]),
        ("a\nb/tests/c.py", [["tests/"]]),
        ("tests/\udcff.py", [["tests/*.py"]]),
        ("tests/é.py", [["tests/?.py"]]),
        ("cafe\u0301/a.py", [["caf\xe9/**"]]),
        ("caf\xe9/a.py", [["cafe\u0301/**"]]),
        ("tests/a.py", [["tests/**"], ["!tests/a.py"]]),
    ],
)
def test_no_name_and_no_other_list_gets_past_protect(path, protect):
    assert "protected" in violation([path], protect, [])


def test_a_pattern_that_would_backtrack_for_ever_is_matched():
    assert violation(["a" * 250], [["*a" * 30 + "*b"]], []) is None


async def test_a_judge_weighs_the_claim_in_its_tenants_slot(rig, model):
    model.script("<a>", [write("a.txt", "stub") + claim("done", {"n": 1}), write("a.txt", "real") + claim("done")])
    model.script(offered("emit_verdict"), lambda request: verdict("+real" in request.first_message, "It is a stub"))
    await rig.open(max_tenants=1)

    result = await rig.run(contract("a", checked("test -e a.txt", description="It really works", judge=True)))

    assert (result.status, list(result.tenants), result.cost.steps) == ("complete", ["a"], 4)
    shown = model.requests_for(offered("emit_verdict"))[0].first_message
    assert all(part in shown for part in ("It really works", '{"n": 1}', "+stub"))
    assert "It is a stub" in model.requests_for("<a>")[1].results[1].text


@pytest.mark.docker
async def test_git_lists_the_delivered_files_to_a_check(rig, model):
    model.script("<a>", [bash("mv old moved; echo 2 > kept; echo new > new; ln -s new link") + claim("done")])
    command = "git fsck --full && git diff --exit-code && git ls-files | xargs && git show :kept && git show HEAD:kept"

    result = await rig.run(contract("a", checked(command)), source={"old": "old\n", "kept": "1\n"})

    assert result.status == "complete"
    assert "kept link moved new\n2\n1\n" in result.checks[0].output


async def test_an_ignored_log_among_the_tests_is_named_and_one_at_the_top_is_not(rig, model):
    model.script("<a>", [bash("mkdir tests; touch server.log tests/sample.log") + claim("done")])
    result = await rig.run(contract("a"), source={".gitignore": "*.log\n"})
    assert result.warnings[0].endswith("left out: tests/sample.log.")


async def test_a_protected_place_that_holds_nothing_is_warned_of(rig, model):
    model.script("<a>", [claim("done")])
    protect = ["tests/**", "conftest.py", "**/setup.cfg", "/home/ada/shop/tests", "src/tests"]
    result = await rig.run(contract("a"), source={"tests/t.py": ""}, protect=protect)
    assert result.warnings == [
        "protect: no file matches /home/ada/shop/tests, src/tests (a pattern counts from the top of the source)"
    ]
