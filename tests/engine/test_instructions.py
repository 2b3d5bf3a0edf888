"""AGENTS.md, CLAUDE.md, skills and the user's own instructions."""

import re
from contextlib import closing

import pytest

from landlordd.agent.project import read_project
from landlordd.client.user_instructions import with_user_instructions
from landlordd.spec.instructions import MAX_CHARS
from landlordd.spec.job import Submission
from landlordd.spec.paths import FILE, LINK
from landlordd.store.snapshots.file_tree import FileTree
from landlordd.store.snapshots.repository import FileEntry, Repository
from landlordd.testing import Hold, bash, call, claim, offered, refuse, verdict, write
from tests.support.engines import contract
from tests.support.repositories import Link, put

pytestmark = [pytest.mark.fast, pytest.mark.slow]

SKILL = "---\nname: release\ndescription: >\n  Cuts a\n  release.\n---\nTag it first.\n"
SKILL_PATH = ".claude/skills/release/SKILL.md"


@pytest.fixture
def project(tmp_path):
    def entry(path, content):
        if isinstance(content, Link):
            return FileEntry(path, LINK, content.target.encode())
        return FileEntry(path, FILE, content.encode() if isinstance(content, str) else content)

    def read(files):
        with closing(Repository(tmp_path / "store")) as store:
            return read_project(FileTree(store, store.write([entry(*each) for each in files.items()], "Files")))

    return read


def test_imports_are_followed_once_and_other_words_after_an_at_sign_are_left_alone(project):
    agents = "See @docs/a.md, and (@docs/my\\ b.md).\nAsk @ada or x@y.md about `@no.md`.\n```\n@not.md\n```"
    found = project(
        {
            "AGENTS.md": agents,
            "CLAUDE.md": Link("AGENTS.md"),
            ".claude/CLAUDE.md": agents,
            "docs/a.md": "@../Makefile",
            "docs/my b.md": "@a.md",
            "Makefile": "all:",
            "not.md": "in code",
            "lib/CLAUDE.md": "@../AGENTS.md\nUse tabs.",
        }
    )
    assert [file.path for file in found.top] == ["AGENTS.md", "docs/a.md", "Makefile", "docs/my b.md"]
    assert found.nested == {"lib": [("lib/CLAUDE.md", "@../AGENTS.md\nUse tabs.")]}
    assert found.warnings == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(project, encoding):
    files = {"AGENTS.md": "@a.md\nCafé\n", "a.md": "b\n", SKILL_PATH: SKILL}
    found = project({path: text.replace("\n", "\r\n").encode(encoding) for path, text in files.items()})
    assert found.top == [("AGENTS.md", "@a.md\nCafé"), ("a.md", "b")]
    assert [(skill.name, skill.description) for skill in found.skills] == [("release", "Cuts a release.")]


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"AGENTS.md": "@a.md", "a.md": "@AGENTS.md"}, r"a cycle of imports \(AGENTS.md -> a.md -> AGENTS.md\)"),
        ({"AGENTS.md": "@gone.md"}, "AGENTS.md: @gone.md leads to no file"),
        ({"AGENTS.md": "@../up.md"}, "@../up.md leads outside the source"),
        ({"AGENTS.md": "@~/mine.md"}, "leads outside the source"),
        ({"AGENTS.md": Link("/somewhere/else")}, "AGENTS.md leads through a link outside the source"),
        ({"AGENTS.md": Link("AGENTS.md")}, "loop of links"),
        ({"AGENTS.md": Link("gone")}, "is a link that leads to no file"),
        ({"AGENTS.md": b"caf\xe9"}, "is not UTF-8"),
        ({"AGENTS.md": "x" * 1_000_000}, f"is cut: instructions may hold {MAX_CHARS:,} characters"),
        ({"AGENTS.md": "@0.md"} | {f"{n}.md": f"@{n + 1}.md" for n in range(9)}, "@5.md is more than 5 imports deep"),
        ({SKILL_PATH: "No front matter"}, "release/SKILL.md does not begin with front matter"),
        ({SKILL_PATH: "---\nname: x\n---\n"}, "has no description"),
        ({SKILL_PATH: "---\nname: x\ndescription: a: b\n---\n"}, r"has a fault in line 3 \(not valid YAML"),
        ({".agents/skills/x": Link("../../..")}, "the skill .agents/skills/x leads through a link outside"),
    ],
)
def test_a_fault_is_one_clear_warning_and_the_rest_is_read(project, files, warning):
    found = project(files | {"lib/AGENTS.md": "Use tabs.", ".agents/skills/good/SKILL.md": SKILL})
    assert [bool(re.search(warning, each)) for each in found.warnings] == [True], found.warnings
    assert sum(len(file.text) for file in found.top) <= MAX_CHARS + 1
    assert (list(found.nested), [skill.name for skill in found.skills]) == (["lib"], ["release"])


def test_a_long_run_of_backticks_opens_no_code_block_unless_it_stands_alone(project):
    found = project({"AGENTS.md": "`" * 20_000 + "a" * 10_000 + "`\n@b.md\n````\n@c.md", "b.md": "b", "c.md": "c"})

    assert [file.path for file in found.top] == ["AGENTS.md", "b.md"]


def test_a_skill_that_both_folders_lead_to_is_listed_once(project):
    found = project({".agents/skills/release/SKILL.md": SKILL, ".claude/skills": Link("../.agents/skills")})
    assert [skill.path for skill in found.skills] == [".agents/skills/release/SKILL.md"]


async def test_instructions_stand_in_the_system_prompt_and_those_of_a_folder_come_when_it_is_entered(
    rig, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    put(tmp_path / "landlord", {"AGENTS.md": b"@more.md @gone.md", "more.md": b"RULE-user"})
    how = with_user_instructions(Submission()).given()
    source = {"AGENTS.md": "RULE-top", "a/CLAUDE.md": "RULE-a", "a/b/AGENTS.md": "RULE-b", SKILL_PATH: SKILL}
    steps = [bash("ls"), call("file_read", path="/workspace/a"), bash("cd a && ls b"), bash("ls a/b"), claim("done")]
    model.script("<a>", steps)

    result = await rig.run(contract("a"), source=source, instructions="RULE-job", how=how)

    first = model.requests[0]
    assert re.findall(r"RULE-(\w+)", first.system) == ["top", "user", "job"]
    assert f"- release ({SKILL_PATH}): Cuts a release." in first.system
    assert "Tag it first" not in first.system
    assert [re.findall(r"RULE-(\w+)", each.last_message) for each in model.requests] == [[], [], ["a"], ["b"], []]
    assert ["@gone.md leads to no file" in each for each in result.warnings] == [True]

    await rig.run(contract("a"), source=source, instructions="RULE-job", project_instructions=False)
    last = model.requests[-1]
    assert re.findall(r"RULE-\w+|Cuts a", last.system + str(last.messages)) == ["RULE-job"]


async def test_a_folders_instructions_are_told_once_across_a_restart_and_open_the_next_attempt(rig, model):
    hold = Hold()
    model.script("<a>", [bash("ls a"), bash("ls a/.").held(hold), refuse()], [claim("done")])

    job = await rig.submit(contract("a"), source={"a/AGENTS.md": "RULE-a"})
    await hold.reached()
    await rig.close()
    hold.release()
    await rig.open()

    assert (await rig.engine.wait(job)).status == "complete"
    assert str(model.requests[-2].messages).count("RULE-a") == 1
    assert "RULE-a" in model.requests[-1].system


async def test_what_a_model_wrote_instructs_neither_its_reviewer_nor_a_follow_up(rig, model):
    def read_the_skill(request):
        return call("file_read", path=re.search(r"- release \((\S+)\)", request.system)[1])

    planted = write("AGENTS.md", "PLANTED") + write(SKILL_PATH, SKILL.replace("Tag", "PLANTED"))
    model.script("<a>", [planted + claim("done")])
    model.script(offered("emit_verdict"), [read_the_skill, verdict(True)])
    model.script("<b>", [read_the_skill, claim("done")])

    result = await rig.run(contract("a"), source={"AGENTS.md": "RULE-top", SKILL_PATH: SKILL}, review=True)
    await rig.run(contract("b"), how={"follows": result.id}, review=False)

    readers = [request for request in model.requests if request.results]
    assert len(readers) == 2
    for request in readers:
        assert re.findall("RULE-top|PLANTED", request.system) == ["RULE-top"]
        assert "Tag it first" in request.results[0].text
