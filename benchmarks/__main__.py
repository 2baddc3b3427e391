"""python -m benchmarks --peer FOLDER [NAME ...]

Each other module here with a `run(bench)` is one benchmark, and NAME is the module's name.
"""

import compileall
import importlib
import os
import pkgutil
from pathlib import Path

import click

from benchmarks.harness import Bench
from tests.lab.factory import Lab
from tests.lab.programs import CHECKOUT

MODULES = [
    importlib.import_module(f"benchmarks.{found.name}")
    for found in pkgutil.iter_modules([str(Path(__file__).parent)])
    if found.name != "__main__"
]
BENCHMARKS = {module.__name__.rpartition(".")[2]: module.run for module in MODULES if hasattr(module, "run")}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--peer", required=True, type=click.Path(exists=True, path_type=Path), help="The OpenTofu configuration.")
@click.option("--runs", default=5, show_default=True, help="Of each side; slow comparisons take fewer.")
def main(names: tuple[str, ...], peer: Path, runs: int) -> None:
    # Libraries come compiled, so our own code must be too, as it is after a user's first run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    compileall.compile_dir(CHECKOUT / "linkerd_stack", quiet=1)
    compileall.compile_dir(CHECKOUT / "components", quiet=1)
    for name in names or BENCHMARKS:
        click.echo(f"\n# {name}")
        with Lab() as lab:
            BENCHMARKS[name](Bench(lab, peer.resolve(), runs))


main()
