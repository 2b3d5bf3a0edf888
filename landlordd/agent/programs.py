"""Declares the outside agent programs: what each one installs, which model APIs it speaks, and how it is run."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from landlordd.sandbox.scripts import script_text
from landlordd.spec.providers import Api


@dataclass(frozen=True)
class Program:
    """A program is an agent that runs inside the tenant's container, and reaches its model through the gateway.

    Its commands are run by bash in /workspace, with the variables that docs/agents.md lists.
    """

    name: str
    command: str
    """This starts a conversation on the text in $LANDLORD_PROMPT_FILE."""
    resume_command: str | None = None
    """This goes on with that conversation, and the prompt file then holds only what is new.

    Without it, `command` runs again on the whole prompt with the news at its end.
    """
    apis: Sequence[Api] = get_args(Api)
    """A model whose provider speaks none of these is refused."""
    package: str | None = None
    """This is a pip requirement with a pinned version. It is installed on first use, at $LANDLORD_PROGRAM_DIR."""
    libraries: Sequence[str] = ()
    """These are installed with it, in place of its own dependencies. A native program has none."""
    env: Mapping[str, str] = field(default_factory=dict)
    has_mcp: bool = False
    """This says whether its commands give it $LANDLORD_MCP_URL as a server.

    If not, it is told to hand in by exiting.
    """
    answers_in_output: bool = True
    """This says whether the end of its output is its summary. If not, the last text of its model is."""


_WEEK = 7 * 86400
"""Landlord times claims and model calls itself, so a program's own timeouts for them are this many seconds."""

_CLAUDE_CODE = r"""
export CLAUDE_CONFIG_DIR="$LANDLORD_STATE_DIR" CLAUDE_CODE_SUBAGENT_MODEL="$LANDLORD_MODEL"
export ANTHROPIC_DEFAULT_{FABLE,OPUS,SONNET,HAIKU}_MODEL="$LANDLORD_MODEL"
export BASH_{DEFAULT,MAX}_TIMEOUT_MS=$((LANDLORD_COMMAND_TIMEOUT * 900))
exec "$LANDLORD_PROGRAM_DIR/claude_agent_sdk/_bundled/claude" --print --dangerously-skip-permissions \
  --model "$LANDLORD_MODEL" ${LANDLORD_EFFORT:+--effort "$LANDLORD_EFFORT"} \
  --tools Agent,Bash,Edit,NotebookEdit,Read,TaskStop,Write --setting-sources user --strict-mcp-config \
  --mcp-config '{"mcpServers": {"landlord": {"type": "http", "url": "${LANDLORD_MCP_URL}"}}}' \
  < "$LANDLORD_PROMPT_FILE" """

_CODEX = rf"""
export CODEX_HOME="$LANDLORD_STATE_DIR"
cat > "$CODEX_HOME/config.toml" << END
model_provider = "landlord"
web_search = "disabled"
allow_login_shell = false
project_doc_max_bytes = 0
analytics.enabled = false
skills.bundled.enabled = false
tools.experimental_request_user_input.enabled = false
shell_environment_policy.ignore_default_excludes = true
projects."/workspace".trust_level = "untrusted"
features = {{ apps = false, fast_mode = false, goals = false, image_generation = false, plugins = false }}
[model_providers.landlord]
name = "Landlord"
base_url = "$OPENAI_BASE_URL"
env_key = "OPENAI_API_KEY"
stream_idle_timeout_ms = {_WEEK * 1000}
[mcp_servers.landlord]
url = "$LANDLORD_MCP_URL"
required = true
omit_tools_from = ["deferred", "code_mode"]
startup_timeout_sec = 120
tool_timeout_sec = {_WEEK}
END
exec "$LANDLORD_PROGRAM_DIR/codex_cli_bin/bin/codex" exec --dangerously-bypass-approvals-and-sandbox \
  --skip-git-repo-check --ignore-rules --model "$LANDLORD_MODEL" \
  ${{LANDLORD_EFFORT:+--config "model_reasoning_effort=$LANDLORD_EFFORT"}} < "$LANDLORD_PROMPT_FILE" """

_MINI_SWE_AGENT = f'exec "$LANDLORD_PROGRAM_DIR/python" -IS -c {shlex.quote(script_text("mini_swe_agent.py"))}'

_PROGRAMS = (
    Program(
        "claude-code",
        command=_CLAUDE_CODE + '--session-id "$LANDLORD_SESSION_ID"',
        resume_command=_CLAUDE_CODE + '--resume "$LANDLORD_SESSION_ID"',
        apis=["anthropic"],
        package="claude-agent-sdk==0.2.205",
        env={
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
            "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
            "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",
            "ENABLE_TOOL_SEARCH": "false",
            "IS_SANDBOX": "1",  # A tenant of a rootless engine is root in its container.
            "MCP_TIMEOUT": "120000",
            **dict.fromkeys(
                ["API_TIMEOUT_MS", "MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"], str(_WEEK * 1000)
            ),
        },
        has_mcp=True,
        answers_in_output=False,
    ),
    Program(
        "codex",
        command=_CODEX + "-",
        # With no saved conversation, it would begin a new one on the news alone.
        resume_command=f'ls "$LANDLORD_STATE_DIR"/sessions/*/*/*/* > /dev/null || exit{_CODEX}resume --last -',
        apis=["openai-responses"],
        package="openai-codex-cli-bin==0.173.0",
        has_mcp=True,
        answers_in_output=False,
    ),
    Program(
        "mini-swe-agent",
        command=_MINI_SWE_AGENT,
        resume_command=f"{_MINI_SWE_AGENT} --resume",
        package="mini-swe-agent==2.4.6",
        # Its other dependencies serve its benchmarks and its terminal, and would double its size.
        libraries=["litellm==1.115.1", "platformdirs==4.16.0", "rich==15.0.0", "tenacity==9.2.1"],
        answers_in_output=False,
    ),
)
BUILT_IN_PROGRAMS: Mapping[str, Program] = {program.name: program for program in _PROGRAMS}
