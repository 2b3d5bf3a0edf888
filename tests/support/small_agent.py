"""A small agent program for tests. It runs in the tenant's container, and uses only the standard library.

It asks its model through the gateway, runs `bash` calls itself, and passes all other calls to the MCP server.
"""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

SAVED = Path(os.environ["LANDLORD_STATE_DIR"], "messages.json")
BASH = {"name": "bash", "description": "Run a command.", "input_schema": {"type": "object"}}


def post(url, body):
    headers = {"Content-Type": "application/json", "x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)


def mcp(method, **params):
    return post(os.environ["LANDLORD_MCP_URL"], {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def use(call):
    if call["name"] == "bash":
        return subprocess.getoutput(call["input"]["command"]) or "[no output]"
    return mcp("tools/call", name=call["name"], arguments=call["input"])["result"]["content"][0]["text"]


def main(resumes):
    listed = mcp("tools/list")["result"]["tools"]
    tools = [BASH, *({"name": tool["name"], "input_schema": tool["inputSchema"]} for tool in listed)]
    messages = json.loads(SAVED.read_text()) if resumes else []
    if not messages or messages[-1]["role"] != "user":
        messages.append({"role": "user", "content": []})
    messages[-1]["content"].append({"type": "text", "text": Path(os.environ["LANDLORD_PROMPT_FILE"]).read_text()})
    while True:
        SAVED.write_text(json.dumps(messages))
        request = {"model": os.environ["LANDLORD_MODEL"], "max_tokens": 2000, "tools": tools, "messages": messages}
        content = post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", request)["content"]
        messages.append({"role": "assistant", "content": content})
        calls = [block for block in content if block["type"] == "tool_use"]
        if not calls:
            SAVED.write_text(json.dumps(messages))
            print(*(block["text"] for block in content if block["type"] == "text"))
            return
        results = [{"type": "tool_result", "tool_use_id": call["id"], "content": use(call)} for call in calls]
        messages.append({"role": "user", "content": results})


main(resumes="--resume" in sys.argv)
