"""Finds what is wrong with a script without running any of it.

This file is also a program, which needs only the standard library. Python's parser can be made to take very
long, so a script from a user or a model is read by that, in a process that is killed when its time is up.
"""

import ast
import json
import resource
import sys
import warnings

CPU_SECONDS = 5
_SHOWN_CHARS = 200


def fault_in(text: str, filename: str) -> str | None:
    """Do not call this from a thread: on Python 3.11, two that use `ast` at once can fail."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, "<script>")
            names = compile(tree, "<script>", "exec", dont_inherit=True).co_names
    except SyntaxError as error:
        place = f"{filename}, line {error.lineno}" if error.lineno else filename
        line = "".join(text.split("\n")[error.lineno - 1 : error.lineno]).strip() if error.lineno else ""
        return f"{place}: {type(error).__name__}: {error.msg[:_SHOWN_CHARS]}\n    {line[:_SHOWN_CHARS]}".rstrip()
    except (ValueError, RecursionError, MemoryError) as error:
        return f"{filename} cannot be read as Python: {str(error) or 'it is nested too deeply'}"
    if "run" not in names or any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in tree.body):
        return f"{filename} has no `async def run(wf)`, which is where a workflow starts"
    return None


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    json.dump(fault_in(*json.load(sys.stdin)), sys.stdout)
