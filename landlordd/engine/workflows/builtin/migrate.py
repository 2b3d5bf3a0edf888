"""landlordctl submit --workflow migrate --source . --args '{"files": "*.py", "verify": "mypy {file}"}' "GOAL"

args: {"files": gitignore patterns}, and optionally "verify", in which {file} is the path; "max_dollars" and
"max_retries", for each file; "model"; "goal".
"""

import asyncio
import shlex

from landlordd import Escalated

meta = {
    "name": "migrate",
    "description": "Apply GOAL to many files: one agent a file, each with its own check and cap",
    "args": {
        "type": ["object", "array", "string"],
        "items": {"type": "string"},
        "properties": {
            "files": {"type": ["string", "array"], "items": {"type": "string"}},
            "verify": {"type": ["string", "null"]},
            "max_dollars": {"type": ["number", "null"]},
            "max_retries": {"type": "integer"},
            "model": {"type": ["string", "null"]},
            "goal": {"type": "string"},
        },
        "required": ["files"],
        "additionalProperties": False,
    },
}


async def run(wf):
    args = wf.args if isinstance(wf.args, dict) else {"files": wf.args}
    goal, patterns = args.get("goal", wf.goal), args.get("files")
    if not (goal and patterns):
        raise ValueError("""migrate needs a "GOAL" and --args '{"files": "src/**/*.py"}'""")
    paths = await wf.files(*([patterns] if isinstance(patterns, str) else patterns))
    if not paths:
        raise ValueError(f"no file of --source matches {patterns}")

    async def migrate(path):
        # With "./", a name that begins with a dash is no option.
        word = shlex.quote(f"./{path}" if path.startswith("-") else path)
        try:
            await wf.agent(
                f"{goal}\n\nYour file is `{path}`. Other agents have the other files, so change only this one.",
                label=path,
                verify=(args.get("verify") or "").replace("{file}", word) or None,
                model=args.get("model"),
                max_retries=args.get("max_retries", 1),
                max_dollars=args.get("max_dollars", 1),
            )
        except Escalated:
            return False
        return True

    wf.phase("Migrate")
    # Not wf.parallel: a mistake in the args should fail the job, and not each file in turn.
    done = await asyncio.gather(*map(migrate, paths))
    failed = [path for path, is_done in zip(paths, done) if not is_done]
    return {"migrated": len(paths) - len(failed), "failed": failed}
