"""`python -m benchmarks [NAME] [--json] [--full]`."""

import argparse
import contextlib
import importlib
import json
import sys

BENCHMARKS = {
    "sparse": "benchmarks.sparse",
    "training": "benchmarks.training",
    "labels": "benchmarks.labels",
    "calibration": "benchmarks.calibration",
    "sweep": "benchmarks.sweep",
    "cheap_trials": "benchmarks.cheap_trials",
    "search": "benchmarks.search",
    "register": "benchmarks.register",
    "scale": "benchmarks.scale",
}
"""Modules whose `run()` returns a list of `Row`."""


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time anyshot3d against its peers.")
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, help="the benchmark to run; all of them by default")
    parser.add_argument("--json", action="store_true", help="print a list of {name, ours, peer, ratio}")
    parser.add_argument("--full", action="store_true", help="run all of plain Ray Tune's trials in sweep, not a sample")
    options = parser.parse_args(arguments)
    names = [options.name] if options.name else list(BENCHMARKS)
    extras = {"sweep": {"full": options.full}}
    try:
        # What a peer prints must not spoil the JSON.
        with contextlib.redirect_stdout(sys.stderr):
            modules = {name: importlib.import_module(BENCHMARKS[name]) for name in names}
            rows = [row for name, module in modules.items() for row in module.run(**extras.get(name, {}))]
    except ModuleNotFoundError as error:
        parser.exit(2, f"{error.name} is not installed. `make setup` installs the benchmarks' peers.\n")
    if options.json:
        listed = [
            {name: value for name, value in vars(row).items() if value != ""} | {"ratio": row.ratio} for row in rows
        ]
        print(json.dumps(listed, indent=2))
        return
    print(f"{'':<20}{'ours (s)':>10}{'peer (s)':>10}{'ratio':>8}")
    for row in rows:
        print(f"{row.name:<20}{row.ours:>10.3f}{row.peer:>10.3f}{row.ratio:>8.2f}")
    for row in rows:
        if row.note:
            print(f"{row.name}: {row.note}")


if __name__ == "__main__":
    main()
