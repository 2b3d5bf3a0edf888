"""landlordctl submit --workflow best-of-n --source . --verify "pytest -q" "GOAL"

args, all optional: {"n": 3, "models": ids or tiers to take in turn, "goal": ..., "verify": ...}
"""

meta = {
    "name": "best-of-n",
    "description": "Give GOAL to several tenants, and keep the smallest change that passes --verify",
    "args": {
        "type": "object",
        "properties": {
            "n": {"type": "integer", "minimum": 1},
            "models": {"type": "array", "items": {"type": "string"}},
            "goal": {"type": "string"},
            "verify": {"type": "string"},
        },
        "additionalProperties": False,
    },
}


async def run(wf):
    args = wf.args or {}
    goal, verify = args.get("goal", wf.goal), args.get("verify", wf.verify)
    models = args.get("models") or ["default"]
    count = int(args.get("n", max(len(models), 3)))
    if not (goal and verify and count >= 1):
        raise ValueError('best-of-n needs a "GOAL", --verify CMD and an n of 1 or more')

    def candidate(index):
        return {
            "role": f"candidate-{index + 1}",
            "prompt": goal,
            "model": models[index % len(models)],
            "checkpoints": [{"name": "done", "description": "The goal is met.", "verify": verify}],
            "max_retries": 0,
        }

    def size(result):
        # One that changed nothing comes last: it shows only that the check passed already.
        return not result.changes["files"], result.changes["insertions"] + result.changes["deletions"]

    wf.phase("Try")
    results = await wf.parallel(wf.tenant(candidate(index)) for index in range(count))
    if not any(results):
        raise ValueError("no candidate could start: the warnings say why")
    passed = sorted((result for result in results if result and result.status == "complete"), key=size)
    if passed:
        await wf.merge(passed[0])
    return {"winner": passed[0].role if passed else None, "passed": [result.role for result in passed]}
