"""Runs mini-swe-agent with its own prompts, through its Python API, since its command cannot resume a conversation.

    mini_swe_agent.py [--resume]

It runs in a tenant's container, with the variables of an outside agent.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

STATE = Path(os.environ["LANDLORD_STATE_DIR"])
MESSAGES = STATE / "messages.json"
INTERRUPTED = {"output": "", "returncode": -1, "exception_info": "The session ended while this command ran."}

sys.path.insert(0, os.environ["LANDLORD_PROGRAM_DIR"])
os.environ.update(
    MSWEA_GLOBAL_CONFIG_DIR=str(STATE),
    MSWEA_SILENT_STARTUP="1",
    MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT="2",  # The gateway has done the waiting.
    # Otherwise LiteLLM reads the project's .env, and downloads its tables.
    LITELLM_MODE="PRODUCTION",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
)

import litellm  # noqa: E402
from minisweagent.agents.default import DefaultAgent  # noqa: E402
from minisweagent.config import builtin_config_dir, get_config_from_spec  # noqa: E402
from minisweagent.environments.local import LocalEnvironment  # noqa: E402
from minisweagent.models import get_model  # noqa: E402


class Environment(LocalEnvironment):
    def execute(self, action, cwd="", *, timeout=None):
        """A claim lasts as long as its checks, so only Landlord times it."""
        is_claim = "landlord-tool" in str(action.get("command"))
        return super().execute(action, cwd, timeout=86_400 if is_claim else timeout)


class Agent(DefaultAgent):
    """This agent saves its conversation before each model call and command, and can go on with a saved one."""

    earlier: list[dict] | None = None

    def query(self):
        if self.earlier:
            self.messages, self.earlier = self.earlier, None
        self.keep(self.messages)
        return super().query()

    def execute_actions(self, message):
        """It may be ended during a command, as it is by giving up, and must still know what it has done."""
        outputs = []
        for action in message["extra"]["actions"]:
            self.keep(self.messages + self.results(message, [*outputs, INTERRUPTED]))
            outputs.append(self.env.execute(action))
        return self.add_messages(*self.results(message, outputs))

    def results(self, message, outputs):
        return self.model.format_observation_messages(message, outputs, self.get_template_vars())

    def keep(self, messages):
        partial = MESSAGES.with_suffix(".partial")
        partial.write_text(json.dumps(messages))
        partial.replace(MESSAGES)

    def keep_ending(self):
        """The command that submits gets no result, and an API refuses a call without one."""
        *messages, ending = self.messages
        if ending["extra"]["exit_status"] == "Submitted":
            output = {"output": ending["content"], "returncode": 0, "exception_info": ""}
            outputs = [output] * len(messages[-1]["extra"]["actions"])
            messages += self.results(messages[-1], outputs)
        self.keep(messages)


def model_of(config: dict):
    api, name, effort = (os.environ[f"LANDLORD_{each}"] for each in ("API", "MODEL", "EFFORT"))
    options = config["model_kwargs"] | {"timeout": 86_400}
    if api == "openai-responses":
        options |= {"store": False, **({"reasoning": {"effort": effort}} if effort else {})}
    elif effort:
        options["reasoning_effort"] = effort
    if api == "anthropic":
        # Its own way to mark the last message changes that message's form, so no prompt would extend the one before.
        options["cache_control_injection_points"] = [{"location": "message", "index": -1}]
    own = {
        "model_class": "litellm_response" if api == "openai-responses" else "litellm",
        "model_kwargs": options,
        "cost_tracking": "ignore_errors",
        "set_cache_control": None,
    }
    return get_model(f"{'anthropic' if api == 'anthropic' else 'openai'}/{name}", config | own)


def main(resumes: bool) -> None:
    litellm.suppress_debug_info = True
    config = get_config_from_spec(str(builtin_config_dir / "mini.yaml"))
    prompt = Path(os.environ["LANDLORD_PROMPT_FILE"]).read_text(encoding="utf-8")
    timeout = max(int(os.environ["LANDLORD_COMMAND_TIMEOUT"]) * 9 // 10, 1)
    environment = Environment(**config["environment"], timeout=timeout)
    agent = Agent(model_of(config["model"]), environment, **config["agent"] | {"cost_limit": 0})
    if resumes:
        agent.earlier = [*json.loads(MESSAGES.read_text()), agent.model.format_message(role="user", content=prompt)]
    try:
        agent.run(prompt)
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    agent.keep_ending()


if __name__ == "__main__":
    main("--resume" in sys.argv)
