"""`python -m benchmarks [NAME ...] [--json] [--full]`."""

import argparse
import contextlib
import json
import pkgutil
import sys
from collections.abc import Iterator
from dataclasses import replace

import torch

from benchmarks.scans import mesh_path
from benchmarks.timing import Row

KERNELS = {
    "spunet": ("networks:spunet", 100_000),
    "spunet_threads": ("networks:spunet_threads", 100_000),
    "regionplc": ("networks:regionplc", 100_000),
    "ptv3": ("networks:ptv3", 100_000),
    "spunet_train": ("training:spunet", 100_000),
    "spunet_bfloat16": ("training:spunet_bfloat16", 100_000),
    "serialise": ("serialise:run", 100_000),
    "kpconv": ("training:kpconv", 10 * 5768),
    "fkaconv": ("training:fkaconv", 10 * 8192),
    "convpoint": ("training:convpoint", 10 * 8192),
    "labels": ("labels:run", 100_000),
    "calibration": ("calibration:run", 1_000_000),
    "transforms": ("transforms:run", 150_000),
    "finetune": ("finetune:on_cpu", 100_000),
}
"""A function from a size to a `Row`, and the size. Each also runs at a tenth of it, as `<name>_small`."""
GPU = {"gpu_finetune": ("finetune:on_gpu", 100_000), "gpu_spunet": ("gpu_spunet:run", 100_000)}
"""The same, for a machine with CUDA."""
COMMANDS = ("sweep", "cheap_trials", "search", "register", "scale", "survey")
"""Modules whose `run()` times whole commands, for many minutes, and returns a list of `Row`."""
GROUPS = {"kernels": list(KERNELS), "gpu": list(GPU), "commands": list(COMMANDS)}
ADVICE = {
    "spconv": "Run `make setup-peers`, and then this with .venv/peers/bin/python",
    "spconv_triton": "Run `pip install spconv-triton`",
}
"""For the peers that `make setup` leaves out."""


def rows_of(name: str, full: bool) -> Iterator[Row]:
    if name in COMMANDS:
        run = pkgutil.resolve_name(f"benchmarks.{name}:run")
        yield from run(full=full) if name == "sweep" else run()
        return
    function, size = (KERNELS | GPU)[name]
    for suffix, count in (("_small", size // 10), ("", size)):
        row = pkgutil.resolve_name(f"benchmarks.{function}")(count)
        yield replace(row, name=row.name + suffix)


def line(row: Row) -> str:
    extras = (row.ours_mib, ">10.0f"), (row.peer_mib, ">10.0f"), (row.first_call, ">16.2f")
    measured = "".join(format(value, form) for value, form in extras if value is not None)
    return f"{row.name:<24}{row.ours:>10.4f}{row.peer:>10.4f}{row.ratio:>8.2f}{measured}  {row.note or ''}".rstrip()


def main(arguments: list[str] | None = None) -> None:
    known = [*GROUPS, *KERNELS, *GPU, *COMMANDS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time anyshot3d against its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(known)}. By default kernels, and gpu")
    parser.add_argument("--json", action="store_true", help="print a list of {name, ours, peer, ratio, ...}")
    parser.add_argument("--full", action="store_true", help="run all of plain Ray Tune's trials in sweep, not a sample")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from {', '.join(known)}")
    asked = options.names or ["kernels", *["gpu"] * torch.cuda.is_available()]
    names = [name for group in asked for name in GROUPS.get(group, [group])]
    if not torch.cuda.is_available() and (needy := [name for name in names if name in GPU]):
        parser.error(f"{needy[0]} needs a GPU, and torch sees none")

    rows, table = [], sys.stderr if options.json else sys.stdout
    print(f"Kernels run on {mesh_path() or 'a generated room: ANYSHOT3D_SAMPLES has no scan'}", file=sys.stderr)
    print(f"{'':<24}  ours (s)  peer (s)   ratio  ours MiB  peer MiB  first call (s)", file=table)
    try:
        # What a peer prints must not spoil the JSON.
        with contextlib.redirect_stdout(sys.stderr):
            for row in (row for name in names for row in rows_of(name, options.full)):
                print(line(row), file=table, flush=True)
                rows.append({name: value for name, value in vars(row).items() if value is not None})
                rows[-1]["ratio"] = row.ratio
    except ModuleNotFoundError as error:
        missing = str(error.name).partition(".")[0]
        parser.exit(2, f"{missing} is not installed. {ADVICE.get(missing, 'Use .venv, which `make setup` makes')}.\n")
    if options.json:
        print(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
