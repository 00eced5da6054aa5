"""`python -m benchmarks.survey [PART ...]`."""

import argparse

from benchmarks.__main__ import line
from benchmarks.survey import PARTS, rows_of

parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description="Time parts of the survey.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}. By default all")
parts = parser.parse_args().parts
if unknown := [part for part in parts if part not in PARTS]:
    parser.error(f"there is no part {unknown[0]!r}. Choose from {', '.join(PARTS)}")
print(f"{'':<24} large (s)  peer (s)   ratio       MiB")
for row in rows_of(parts or PARTS):
    print(line(row), flush=True)
