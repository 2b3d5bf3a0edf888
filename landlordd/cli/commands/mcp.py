"""`landlordctl mcp`."""

import click


@click.command("mcp")
def command() -> None:
    """Serve submit, status, diff and cancel over MCP.

    It talks on stdin and stdout, so that another coding agent can hand work to Landlord. Give that agent
    "landlordctl mcp" as the command of a server. Jobs go on when it ends.
    """
    from landlordd.cli.mcp_server import create_server

    create_server().run("stdio")
