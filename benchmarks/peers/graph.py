"""One conversation by LangGraph with its SQLite checkpointer. Its commands run bare, in no sandbox."""

import subprocess
import sys
import tempfile

from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def bash(command: str) -> str:
    """Run a command."""
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    return f"{done.stdout}exit {done.returncode}"


def converse(model_name: str, opening: str) -> None:
    model = ChatAnthropic(model=model_name, max_tokens=16_000, streaming=True).bind_tools([bash])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([bash]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    with tempfile.TemporaryDirectory() as folder, SqliteSaver.from_conn_string(f"{folder}/steps.sqlite") as saver:
        config = {"configurable": {"thread_id": "one"}, "recursion_limit": 10_000}
        graph.compile(checkpointer=saver).invoke({"messages": [("user", opening)]}, config)


if __name__ == "__main__":
    converse(*sys.argv[1:])
