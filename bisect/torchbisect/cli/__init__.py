"""The torchbisect command: it chooses a subcommand, and turns a failure into a message."""

from __future__ import annotations

import io
import logging
import sys
from typing import Any

import click

from torchbisect.cli import allocator, cache, diff, doctor, exit_codes, signals, subcommands
from torchbisect.model import scratch
from torchbisect.model.errors import CommandError, MachineError
from torchbisect.system.files import reader_may_leave


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] in (["-v"], ["--verbose"]) and args[1:2] and args[1] in self.commands:
            depth = 3 if args[1] == "cache" else 2
            args = [*args[1:depth], args[0], *args[depth:]]
        if args and args[0] not in (*self.commands, "--help", "-h", "--version"):
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        allocator.share_one_heap()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="replace")
        signals.interrupt_on_any()
        try:
            with scratch.for_command():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            with reader_may_leave(sys.stderr):
                click.echo("Interrupted.", err=True)
            ctx.exit(exit_codes.INTERRUPTED)
        except click.ClickException as error:
            with reader_may_leave(sys.stderr):
                error.show()
            ctx.exit(exit_codes.of_failure(ctx.invoked_subcommand, error.exit_code))
        except (click.exceptions.Exit, click.Abort):
            raise
        except CommandError as error:
            failure = error
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            failure = MachineError(
                f"{error.strerror or error}{where}.",
                "Check the disk's space and permissions, then run the same command again.",
            )
        except Exception as error:  # Python's own exit status, 1, would mean "no change"
            failure = MachineError(
                f"torchbisect itself failed, with {type(error).__name__}: {error}.",
                "Please report it. The same command with -v shows where.",
            )
            logging.getLogger(__name__).exception("the command failed")
        from torchbisect.cli.terminal import show_failure

        show_failure(failure)
        ctx.exit(exit_codes.of_failure(ctx.invoked_subcommand, failure.exit_code))


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    subcommand_metavar="REPRO [OPTIONS] | COMMAND ...",
    options_metavar="",
    epilog="""\b
Examples:
  torchbisect repro.py --from 1.4 --to 1.6
  torchbisect repro.py --from 1.4 --to 1.6 --expect-shape 1,10,26,26
  torchbisect issue.md --device cpu        search back from the newest release
  torchbisect repro.py --package numpy --from 1.26 --to 2.0
  torchbisect deps --from old.txt --command pytest      which upgrade broke my project?
  torchbisect diff --from old.txt --command pytest      what does an upgrade silently change?
  torchbisect run --help                   every option of a bisection

\b
Exit status: 0 changed, 1 no change, 2 bad input, 3 inconclusive,
4 the machine or the network failed, 130 interrupted.""",
)
@click.version_option(package_name="torchbisect", message="%(package)s %(version)s")
def main() -> None:
    """Find the PyTorch release in which a script's behaviour changed."""


main.add_command(subcommands.run)
main.add_command(subcommands.deps)
main.add_command(diff.diff)
main.add_command(subcommands.support)
main.add_command(subcommands.triage)
main.add_command(subcommands.releases)
main.add_command(subcommands.exec_)
main.add_command(subcommands.new)
main.add_command(subcommands.report)
main.add_command(subcommands.check)
main.add_command(cache.cache)
main.add_command(doctor.doctor)
