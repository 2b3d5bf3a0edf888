"""The descriptions of the built-in tools, and the results that Landlord itself gives to a call."""

from collections.abc import Iterable

from landlordd.spec.text import one_line, some_of

BASH = (
    "Run a command in a fresh bash in /workspace, with no stdin. Returns stdout and stderr, the middle "
    "dropped if long, and the exit status unless 0. Background processes keep running."
)
BASH_TIMEOUT = "Seconds, to stop it sooner than the limit."
FILE_READ = "Read a text file by lines, or list a folder."
FILE_READ_OFFSET = "The first line, from 1."
FILE_WRITE = "Write a whole file, making its folders."
FILE_EDIT = "Replace `old`, which must occur exactly once in the file, with `new`."
FILE_SEARCH = "Find lines that match a Python regular expression, in a file or beneath a folder."
WEB_FETCH = "GET a URL that the network policy allows. Returns the start of it as text."
WORKFLOW = """\
Run a workflow that drives other agents, and get what it returns. Give `script`, or the `name` of a known workflow. \
The changes of its agents become yours. It spends the job's budget.

A script is Python that defines `async def run(wf)` and returns JSON data. It has the standard library, and no files \
or network.
- `await wf.agent(prompt, *, schema=None, agent_type=None, model=None, label=None, verify=None, max_retries=None)` \
gives the agent's last text, or data that fits the JSON Schema `schema`. The agent knows only its prompt. It starts \
from the files as they are now, and its changes are merged when it ends. `verify` is a command that must pass then. \
If it fails for good it raises `Escalated`. `agent_type="Explore"` only reads, and `model="fast"` is cheap.
- `await wf.parallel(awaitables)` gives results in order, and None for one that raised.
- `await wf.pipeline(items, *stages)` passes each item through `stage(previous, item, index)`.
- `await wf.files(*gitignore_patterns)` lists paths. `await wf.workflow(name, args)` runs a known workflow.
- `wf.args`, `wf.log(text)`, `wf.phase(title)`, `wf.budget.remaining` (dollars)."""
WORKFLOW_ARGS = "`wf.args`"

NO_OUTPUT = "[no output]"
INTERRUPTED = (
    "This call was interrupted and was not run again. It may have partly run. "
    "The container was replaced: /tmp and background processes are gone."
)


def wrote(size: int, path: str) -> str:
    return f"Wrote {size:,} bytes to {path}"


def edited(path: str) -> str:
    return f"Edited {path}"


def no_such_tool(name: str, known: Iterable[str]) -> str:
    return f'You have no tool "{one_line(name, 80)}". Yours are: {", ".join(known) or "none"}.'


def wrong_input(tool: str, error: Exception) -> str:
    return f"Wrong input for {tool}. {error}"


def timed_out(what: str, seconds: float) -> str:
    return f"{what} timed out after {seconds:g} seconds. It may have partly run."


def cancelled_itself(tool: str) -> str:
    return f"{tool} was cancelled from within. It may have partly run."


def raised(tool: str, error: BaseException) -> str:
    return f"{tool} raised {type(error).__name__}: {error}"


def mcp_not_called(fault: str | None) -> str:
    return f"The call was not made: {fault}"


def mcp_connection_lost(server: str) -> str:
    return (
        f'The connection to the MCP server "{server}" was lost, and the call may have partly run. '
        "The next call connects again."
    )


def mcp_failed(server: str, cause: str) -> str:
    return f'The MCP server "{server}" failed: {cause}'


def block_left_out(kind: str) -> str:
    return f"[{kind} left out: only text is passed on]"


def step_not_saved(error: Exception) -> str:
    return f"[Your files cannot be saved, so a lost container would undo this call and later ones: {error}]"


def agents_failed(roles: Iterable[str]) -> str:
    return f"These agents failed, and their changes were left out: {some_of(roles, 20)}."
