"""The command line: one module for each command. Each imports the rest of indexfeed only when it runs."""

import gc
import sys
from contextlib import nullcontext

import typer

from indexfeed.cli import (
    access,
    backup,
    check,
    explain,
    exposure,
    failures,
    filter,
    forget,
    importing,
    init,
    plan,
    retrieve,
    runs,
    schema,
    search,
    serve,
    sharepoint,
    status,
    sync,
    verify,
    worker,
)
from indexfeed.cli.invocation import before_the_command, command
from indexfeed.sync.control.collector import collecting_rarely

app = typer.Typer(
    name="indexfeed",
    help="Keeps a search index true to your databases, files and sites: what they hold, and who may read it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(before_the_command)
for _function in (
    init.init,
    check.check,
    plan.plan,
    sync.sync,
    search.search,
    retrieve.retrieve,
    explain.explain,
    access.access,
    exposure.exposure,
    filter.filter,
    verify.verify,
    status.status,
    runs.runs,
    failures.failures,
    forget.forget,
    backup.backup,
    backup.restore,
    schema.schema,
    importing.import_,
    serve.serve,
    worker.worker,
):
    # Without short_help, the list of commands cuts each sentence off at the end of its line.
    app.command(_function.__name__.rstrip("_"), short_help=_function.__doc__)(command(_function))
_sharepoint = typer.Typer(help="Print the files that set up a SharePoint Server farm.", no_args_is_help=True)
for _function in (sharepoint.model, sharepoint.script):
    _sharepoint.command()(command(_function))
app.add_typer(_sharepoint, name="sharepoint")


def main() -> None:
    """Runs the command.

    Garbage collection during imports and at exit would take a third of a short command's time, so it is held back.
    """
    with nullcontext() if "serve" in sys.argv or "worker" in sys.argv else collecting_rarely():
        try:
            app()
        finally:
            gc.freeze()  # do this first: restoring the usual threshold would start a collection at once
