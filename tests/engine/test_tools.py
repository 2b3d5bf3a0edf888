"""The standard tools, as the model sees them."""

from functools import reduce
from operator import add

import pytest

from landlordd.agent.tools.tool import TURN_CHARS
from landlordd.testing import Hold, bash, call, claim, write
from tests.support.engines import contract

pytestmark = pytest.mark.fast


@pytest.mark.docker
async def test_the_tools_work_together_on_awkward_input(rig, model):
    model.context = 10**7
    calls = [
        bash("false"),
        bash(r"printf 'a\377\376\000b'"),
        bash("echo '\ud800' > surrogate.txt"),
        bash(f"cat > here.txt <<'END'\n{'h' * 300_000}\nEND\nwc -c < here.txt"),
        write("a/b.sh", "echo one\n" + "#" * 5_000_000),
        call("file_edit", path="a/b.sh", old="one", new="two"),
        bash("chmod +x a/b.sh && git init -q && git add a && git commit -qm x && a/b.sh"),
        call("file_search", pattern="echo t.o", path="a"),
        call("file_read", path="/etc/passwd"),
        bash("sleep 100", timeout=0.2),
        call("bash", cmd="ls"),
    ]
    model.script("<a>", [reduce(add, calls).usage(output_tokens=100), claim("done")])

    result = await rig.run(contract("a"), budget={"max_dollars": None})

    false, binary, _, here, _, _, script, found, outside, slow, wrong = model.requests[1].results
    assert (false.is_error, false.text) == (True, "[exit status 1]")
    assert binary.text.startswith("a\ufffd\ufffd")
    assert here.text.splitlines()[0] == "300001"
    assert script.text.splitlines()[0] == "two"
    assert "a/b.sh:1:echo two" in found.text
    assert outside.is_error
    assert "timed out" in slow.text
    assert "command: is required" in wrong.text
    files = rig.files(result.id)
    assert (files["surrogate.txt"], len(files["a/b.sh"])) == ("\ufffd\n", 5_000_009)


@pytest.mark.slow
async def test_the_results_of_one_turn_share_one_cap(rig, model):
    model.script("<a>", [reduce(add, [bash("seq 20000")] * 200), claim("done")])

    await rig.run(contract("a"))

    results = model.requests[1].results
    assert len(results) == 200
    assert sum(len(each.text) for each in results) < 1.01 * TURN_CHARS
    assert all(each.text.startswith("1\n") and "20000\n[The whole output is in " in each.text for each in results)


async def test_tools_that_are_not_allowed_are_refused_and_not_only_hidden(rig, model):
    edit = call("file_edit", path="kept.txt", old="as", new="not as")
    model.script("<", [bash("touch ran") + write("written", "") + edit, claim("done")])
    narrow = contract("narrow", tools_allowed=["file_read", "bash"], tools_denied=["bash"])

    result = await rig.run(
        narrow, contract("no-write", tools_denied=["file_write", "bash"]), source={"kept.txt": "as it was"}
    )

    assert set(model.requests_for("<narrow>")[0].tools) == {"file_read", "emit_checkpoint__done", "give_up"}
    assert all(each.is_error for request in model.requests for each in request.results)
    assert rig.files(result.id) == {"kept.txt": "as it was"}


async def test_agent_types_give_prompt_tools_and_model_and_some_deliver_no_files(rig, model):
    model.script("<", [bash("touch mine") + claim("done")])
    auditor = {"system_prompt": "You audit.", "tools": ["bash"], "model": "fast"}

    result = await rig.run(
        contract("review", agent_type="code-reviewer"),
        contract("audit", agent_type="auditor", tools_denied=["bash"]),
        contract("dear", agent_type="auditor", tools_denied=["bash"], model="claude-opus-4-7"),
        agent_types={"auditor": auditor},
        models={"default": "claude-sonnet-5-5"},
    )

    review, audit, dear = (model.requests_for(f"<{role}>")[0] for role in ("review", "audit", "dear"))
    assert (review.model, audit.model, dear.model) == ("claude-sonnet-5-5", "claude-haiku-5-5", "claude-opus-4-7")
    assert audit.system.startswith("You audit.")
    assert rig.files(result.id) == {}


async def test_what_a_user_tells_a_tenant_reaches_it_at_its_next_step(rig, model):
    hold = Hold()
    model.script("<a>", [bash("true").held(hold), claim("done")])
    job = await rig.submit(contract("a"))
    await hold.reached()

    rig.engine.tell(job, "a", "Use tabs")
    rig.engine.allow(job, "Example.com")
    hold.release()

    assert (await rig.engine.wait(job)).network == ["example.com"]
    assert "Use tabs" in model.requests[1].last_message
    assert "example.com" in model.requests[1].last_message


@pytest.mark.docker
async def test_a_new_file_is_noted_though_the_folders_are_not_scanned_after_each_command(rig, model):
    steps = [bash("mkdir -p a/b; sleep 0.1"), bash("true"), bash("touch a/b/c; sleep 0.1"), bash("touch a/b/c")]
    model.script("<a>", [reduce(add, steps), claim("done")])

    await rig.run(contract("a"))

    assert [each.text.endswith(": a/b/c]") for each in model.requests[1].results] == [False, False, True, False]
