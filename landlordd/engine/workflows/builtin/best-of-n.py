"""landlordctl submit --workflow best-of-n --source . --verify "pytest -q" "GOAL"

args, all optional: {"n": 3, "models": ids or tiers to take in turn, "agents": likewise, "goal": ...,
"verify": ..., "judge": its model, or false for the smallest change}
"""

meta = {
    "name": "best-of-n",
    "description": "Give GOAL to several tenants, and keep the best that passes --verify: proven first, then judged",
    "args": {
        "type": "object",
        "properties": {
            "n": {"type": "integer", "minimum": 1},
            "models": {"type": "array", "items": {"type": "string"}},
            "agents": {"type": "array", "items": {"type": "string"}},
            "goal": {"type": "string"},
            "verify": {"type": "string"},
            "judge": {"type": ["string", "boolean"]},
        },
        "additionalProperties": False,
    },
}

MAX_FINALISTS = 8
# The best comes first. One that changed nothing shows only that the check passed already.
EVIDENCE = {
    "proven": "The check passes with its change and fails without it.",
    "checked": "The check passes with its change, and without it too.",
    "unchecked": "No check ran on its files.",
    "unchanged": "It changed no file, and the check passes.",
}


async def run(wf):
    args = wf.args or {}
    goal, verify = args.get("goal", wf.goal), args.get("verify", wf.verify)
    models = args.get("models") or ["default"]
    agents = args.get("agents") or []
    count = int(args.get("n", max(len(models), len(agents), 3)))
    if not (goal and verify and count >= 1):
        raise ValueError('best-of-n needs a "GOAL", --verify CMD and an n of 1 or more')

    def candidate(index):
        return {
            "role": f"candidate-{index + 1}",
            "prompt": goal,
            "model": models[index % len(models)],
            "checkpoints": [{"name": "done", "description": "The goal is met.", "verify": verify}],
            "max_retries": 0,
            **({"agent": agents[index % len(agents)]} if agents else {}),
        }

    def size(result):
        return result.changes["insertions"] + result.changes["deletions"]

    wf.phase("Try")
    candidates = [candidate(index) for index in range(count)]
    results = await wf.parallel(wf.tenant(each) for each in candidates)
    if not any(results):
        raise ValueError("no candidate could start: the warnings say why")
    passed = [result for result in results if result and result.status == "complete"]
    if not passed:
        return {"winner": None, "passed": []}

    wf.phase("Choose")
    found = await wf.parallel(wf.evidence(result) for result in passed)
    evidence = {result.role: each or "unchecked" for result, each in zip(passed, found)}
    passed.sort(key=lambda result: (list(EVIDENCE).index(evidence[result.role]), size(result)))
    finalists = [result for result in passed if evidence[result.role] == evidence[passed[0].role]][:MAX_FINALISTS]
    winner, judge = passed[0], args.get("judge", True)
    why = "It is the smallest change with that evidence." if finalists[1:] else "No other has that evidence."
    if judge and finalists[1:]:
        if judge is True:  # Whoever names only PROVIDER:ID models may want nothing sent to the default one.
            judge = models[0] if all(":" in model for model in models) else None
        chosen = await wf.choose(goal, *finalists, model=judge)
        winner = chosen or winner
        why = f"Why it was chosen: {chosen.reason}" if chosen else f"The judge gave no verdict. {why}"

    await wf.merge(winner)
    agent = next(each.get("agent") for each, result in zip(candidates, results) if result and result.id == winner.id)
    kept = f"{winner.role} ({agent})" if agent else winner.role
    outcome = f"{len(passed)} of {count} candidates passed, and {kept} is kept. {EVIDENCE[evidence[winner.role]]}"
    wf.summarize("\n\n".join(filter(None, [winner.summary, f"{outcome}\n{why}"])))
    others = [result.role for result in passed if result.role != winner.role]
    return {"winner": winner.role, "passed": [winner.role, *others]}
