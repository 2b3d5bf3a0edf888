"""landlordctl submit --workflow review --source . --base main ["WHAT TO LOOK FOR"]

args, all optional: {"files": gitignore patterns, "model": an id or a tier}
"""

meta = {
    "name": "review",
    "description": "Review the changes since --base, and keep the findings that a second agent cannot refute",
    "args": {
        "type": "object",
        "properties": {
            "files": {"type": ["string", "array"], "items": {"type": "string"}},
            "model": {"type": ["string", "null"]},
        },
        "additionalProperties": False,
    },
}

MAX_REVIEWERS = 12
FINDING = {
    "type": "object",
    "properties": {
        "path": {"type": "string"},
        "line": {"type": "integer"},
        "severity": {"enum": ["high", "medium", "low"]},
        "problem": {"type": "string", "description": "What is wrong, and the input or steps that show it."},
    },
    "required": ["path", "line", "severity", "problem"],
}
FINDINGS = {
    "type": "object",
    "properties": {"findings": {"type": "array", "items": FINDING, "maxItems": 10}},
    "required": ["findings"],
}
VERDICT = {
    "type": "object",
    "properties": {"refuted": {"type": "boolean"}, "evidence": {"type": "string"}},
    "required": ["refuted", "evidence"],
}


async def run(wf):
    args = wf.args or {}
    patterns = args.get("files", [])
    paths = await wf.files(*([patterns] if isinstance(patterns, str) else patterns), changed=True)
    size = len(paths) // MAX_REVIEWERS + 1
    shares = [paths[first : first + size] for first in range(0, len(paths), size)]
    reviewer = {"agent_type": "code-reviewer", "model": args.get("model")}

    async def review(share, _share, _index):
        prompt = (
            f"Review the changes to these files, which `git diff base -- PATH` shows: {', '.join(share)}\n"
            "Report faults that the changes bring in, not matters of style. Read their callers and tests too.\n"
            f"{wf.goal or ''}"
        )
        found = await wf.agent(prompt, schema=FINDINGS, label=f"review {share[0]}", phase="Review", **reviewer)
        return found["findings"]

    async def challenge(finding):
        place = f"{finding['path']}:{finding['line']}"
        prompt = (
            f"A reviewer of `git diff base` reports this at {place}:\n{finding['problem']}\n\n"
            "Try to refute it, by running the code if you can. It is refuted if it cannot happen or is not new."
        )
        return await wf.agent(prompt, schema=VERDICT, label=f"refute {place}", phase="Refute", **reviewer)

    async def sift(findings, _share, _index):
        verdicts = await wf.parallel(challenge(finding) for finding in findings)
        return [
            {**finding, "evidence": verdict["evidence"] if verdict else "The second agent failed."}
            for finding, verdict in zip(findings, verdicts)
            if not (verdict and verdict["refuted"])
        ]

    results = await wf.pipeline(shares, review, sift)
    findings = [finding for kept in results for finding in kept or []]
    findings.sort(key=lambda finding: ["high", "medium", "low"].index(finding["severity"]))
    missed = [path for share, kept in zip(shares, results) if kept is None for path in share]
    if paths and missed == paths:
        raise RuntimeError("no reviewer came to an end, so nothing was reviewed")
    return {"findings": findings, "reviewed": len(paths) - len(missed), "not_reviewed": missed}
