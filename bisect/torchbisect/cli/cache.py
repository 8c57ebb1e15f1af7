"""The cache commands."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import click

from torchbisect.cli.flags import CACHE, flags
from torchbisect.cli.parsing import Subcommand

if TYPE_CHECKING:
    from torchbisect.envs.cache import Cache


@click.group()
def cache() -> None:
    """See and free the disk that environments take."""


@cache.command("list", cls=Subcommand)
@flags(*CACHE)
def list_(**given: Any) -> None:
    """Show each environment, least recently used first."""
    from torchbisect.cli import terminal
    from torchbisect.envs import environment
    from torchbisect.system import units

    store, rows = _open(given), []
    store.measure_other_folders()
    sizes, total = store.sizes()
    for entry in store.entries():
        env = environment.load(store.envs / entry.key)
        state = "" if entry.finished else "unfinished"
        rows.append(
            [
                f"{env.package} {env.version}" if env and env.package else entry.key,
                env.python if env else "",
                units.size(sizes.get(entry.key, 0)),
                time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used)),
                "in use" if entry.in_use else state,
            ]
        )
    terminal.show_table(["Release", "Python", "Size", "Last used", ""], rows)
    terminal.show(
        f"{units.plural(len(rows), 'environment')} in {store.root}: {units.size(total)}"
        f" of at most {units.size(store.limit)}. Files that they share count once."
    )


@cache.command(cls=Subcommand)
@flags(*CACHE)
def prune(**given: Any) -> None:
    """Remove leftovers, and the oldest until the limit holds."""
    _free(_open(given), everything=False)


@cache.command(cls=Subcommand)
@flags(*CACHE)
def clean(**given: Any) -> None:
    """Remove everything that no running command uses."""
    _free(_open(given), everything=True)


def _open(given: dict[str, Any]) -> Cache:
    from torchbisect.cli.commands.resources import open_cache
    from torchbisect.options import Options

    return open_cache(Options(**given).checked())


def _free(store: Cache, *, everything: bool) -> None:
    from torchbisect.cli import terminal
    from torchbisect.system import units

    store.measure_other_folders()
    before, busy = store.sizes()[1], 0
    if everything:
        busy = store.clean()
    else:
        store.prune()
    left = store.sizes()[1]
    kept = f" Kept {units.plural(busy, 'environment')} in use." if busy else ""
    terminal.show(f"Freed {units.size(max(before - left, 0))}; {units.size(left)} left.{kept}")
