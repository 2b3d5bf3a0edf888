"""`landlordctl completion`."""

import click
from click.shell_completion import shell_complete

from landlordd.cli.completion import VARIABLE


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, jobs and roles.

    \b
    bash, in ~/.bashrc:     eval "$(landlordctl completion bash)"
    zsh, in ~/.zshrc:       eval "$(landlordctl completion zsh)"
    fish, in config.fish:   landlordctl completion fish | source
    """
    shell_complete(context.find_root().command, {}, "landlordctl", VARIABLE, f"{shell}_source")
