#!/usr/bin/env python3
"""Usage: landlord-tool NAME [JSON | -]

Calls one of Landlord's tools, for an agent that has a shell and no MCP client. Exits 1 if the tool reports an error.
With -, the JSON is read from standard input.
"""

import json
import os
import sys
import urllib.error
import urllib.request


def main(name: str, given: str = "{}") -> int:
    try:
        params = {"name": name, "arguments": json.loads(sys.stdin.read() if given == "-" else given, strict=False)}
    except ValueError as error:
        print(f"The input is not JSON: {error}")
        return 2
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    request = urllib.request.Request(os.environ["LANDLORD_MCP_URL"], message, {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            reply = json.load(response)
    except urllib.error.HTTPError as refusal:
        reply = json.load(refusal)
    if "error" in reply:
        print(reply["error"]["message"])
        return 2
    print(reply["result"]["content"][0]["text"])
    return int(reply["result"]["isError"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
