"""The shell commands that prepare a container for an agent program, and start the program in it. No I/O."""

from collections.abc import Mapping
from shlex import quote

from landlordd.agent.programs import Program
from landlordd.agent.prompts.programs import TOOL_COMMAND
from landlordd.engine.gateway import PLACEHOLDER_KEY
from landlordd.sandbox.protocol import HOME
from landlordd.sandbox.scripts import script_text

MCP_PATH = "/mcp"

# All of this is outside /workspace, so none of it is ever delivered.
_FOLDER = f"{HOME}/.landlord"
_PROMPT_FILE = f"{_FOLDER}/prompt.md"
_STATE_DIR = f"{_FOLDER}/state"
_BIN = f"{HOME}/.local/bin"


def has_state(session: str) -> str:
    """This command succeeds if the work dir still holds what the program saved of that conversation."""
    return f"test -e {_FOLDER}/{session} -a -d {_STATE_DIR}"


def clear_state(session: str) -> str:
    return f"rm -rf {_FOLDER} && mkdir -p {_STATE_DIR} && : > {_FOLDER}/{session}"


def start(program: Program, prompt: str, variables: Mapping[str, str], *, resumes: bool) -> str:
    steps = [
        f"mkdir -p {_BIN}",
        f"printf %s {quote(script_text('landlord_tool.py'))} > {_BIN}/{TOOL_COMMAND}",
        f"chmod +x {_BIN}/{TOOL_COMMAND}",
        f"printf '%s\\n' {quote(prompt)} > {_PROMPT_FILE}",
        "export " + " ".join(f"{name}={quote(value)}" for name, value in {**program.env, **variables}.items()),
        f"eval {quote(program.resume_command if resumes and program.resume_command else program.command)}",
    ]
    return " && ".join(steps)


def variables(
    gateway_url: str, session: str, model: str, api: str, effort: str | None, timeout: float
) -> dict[str, str]:
    return {
        "LANDLORD_PROMPT_FILE": _PROMPT_FILE,
        "LANDLORD_MODEL": model,
        "LANDLORD_API": api,
        "LANDLORD_EFFORT": effort or "",
        "LANDLORD_COMMAND_TIMEOUT": str(int(timeout)),
        "LANDLORD_MCP_URL": gateway_url + MCP_PATH,
        "LANDLORD_SESSION_ID": session,
        "LANDLORD_STATE_DIR": _STATE_DIR,
        "ANTHROPIC_BASE_URL": gateway_url,
        "ANTHROPIC_API_KEY": PLACEHOLDER_KEY,
        "OPENAI_BASE_URL": f"{gateway_url}/v1",
        "OPENAI_API_KEY": PLACEHOLDER_KEY,
    }
