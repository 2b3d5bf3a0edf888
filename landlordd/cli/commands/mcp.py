"""`landlordctl mcp`."""

import click


@click.command("mcp")
def command() -> None:
    """Let another coding agent hand work to Landlord over MCP.

    Give that agent "landlordctl mcp" as the command of a stdio server. The tools are submit, status, list, logs,
    diff, tell, resume, cancel and apply. Jobs keep running after the server exits.
    """
    from landlordd.cli.mcp_server import create_server

    create_server().run("stdio")
