"""The descriptions of the built-in tools, and the results that Landlord itself gives to a call."""

from collections.abc import Iterable, Sequence

from landlordd.spec.paths import show_path
from landlordd.spec.text import one_line, some_of

BASH = (
    "Run a command in a fresh bash in /workspace, with no stdin. Returns stdout and stderr, the middle "
    "dropped if long, and the exit status unless 0. Background processes keep running."
)
BASH_TIMEOUT = "Seconds, to stop it sooner than the limit."
FILE_READ = "Read a text file as numbered lines, view an image, or list a folder."
FILE_READ_OFFSET = "The first line, from 1."
FILE_WRITE = "Write a whole file, making its folders."
FILE_EDIT = "Replace `old`, given without line numbers, with `new`. It must occur exactly once, unless `replace_all`."
FILE_SEARCH = (
    "Find lines that match a Python regular expression, in a file or beneath a folder. With only `glob`, list files."
)
FILE_SEARCH_GLOB = "Such as *.py or src/**/*.{js,ts}"
FILE_SEARCH_CONTEXT = "Lines to show around each match."
WEB_FETCH = "GET a URL that the network policy allows, as text. Give `offset` to read on."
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
NO_MATCHES = "[no matches]"
EMPTY = "[empty]"
WEB_FETCH_NOW = 'You can now also call the tool web_fetch, with {"url": ...}, though it is not in your list.'
INTERRUPTED = (
    "This call was interrupted and was not run again. It may have partly run. "
    "The container was replaced: /tmp and background processes are gone."
)


_NAMES_CHARS = 1500


def with_note(text: str, note: str) -> str:
    return text.removesuffix("\n") + f"\n{note}" if text else note


def wrote(path: str, kept: str) -> str:
    return f"Wrote {path}" + (f", keeping its {kept}" if kept else "")


def edited(path: str, count: int) -> str:
    return f"Edited {path}" + (f" in {count:,} places" if count > 1 else "")


def ignored(keys: Iterable[str]) -> str:
    return f"[This tool has no such input, so it ran without: {some_of(one_line(key, 40) for key in keys)}]"


def output_kept(path: str, *, is_whole: bool) -> str:
    return f"[{'The whole' if is_whole else 'More of the'} output is in {path}]"


def background_output(path: str) -> str:
    return f"[Background output goes to {path}]"


def new_files(paths: Iterable[str]) -> str:
    names = some_of(one_line(show_path(path), 120) for path in paths)
    return f"[New files that will be delivered, unless you delete them: {names}]"


def image_shown(size: Sequence[int], before: Sequence[int]) -> str:
    scaled = f", scaled down from {before[0]}x{before[1]}" if max(size) < max(before) else ""
    return f"[image of {size[0]}x{size[1]} pixels{scaled}]"


def image_left_out(cause: str) -> str:
    return f"[image left out: {cause}]"


def bad_image(path: str, cause: Exception) -> str:
    return f"{path[:300]}: the image cannot be shown: {cause}"


def find_tools(names: Sequence[str], call_tool: str) -> str:
    """Each server gets an equal share of the names that are shown."""
    servers: dict[str, list[str]] = {}
    for name in names:
        prefix, _, own = name.rpartition("__")
        servers.setdefault(prefix, []).append(own)
    share = _NAMES_CHARS // len(servers)
    listed = (f"{prefix}__ ({len(own)}): {one_line(', '.join(own), max(share, 20))}" for prefix, own in servers.items())
    start = f"Look up more tools by keywords or by name. Returns their definitions, for {call_tool}. They are:"
    return "\n".join([start, *listed])[: 2 * _NAMES_CHARS]


def call_tool(find_tools: str) -> str:
    return f"Call a tool that {find_tools} has described."


def found_tools(definitions: Sequence[str], others: Sequence[str]) -> str:
    if not definitions:
        return f"No tool matches. These are the names: {', '.join(others)}"
    return "\n".join([*definitions, *([f"These match less well: {some_of(others, 30)}"] if others else [])])


def no_such_tool(name: str, known: Iterable[str]) -> str:
    return f'You have no tool "{one_line(name, 80)}". Yours are: {", ".join(known) or "none"}.'


def wrong_input(tool: str, error: Exception | str) -> str:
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
    return f"[{kind} left out: only text and images are passed on]"


def step_not_saved(error: Exception) -> str:
    return f"[Your files cannot be saved, so a lost container would undo this call and later ones: {error}]"


def agents_failed(roles: Iterable[str]) -> str:
    return f"These agents failed, and their changes were left out: {some_of(roles, 20)}."
