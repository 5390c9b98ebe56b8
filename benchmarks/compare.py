"""Print the tables of docs/performance.md. Run it with nothing else running.

Usage: python benchmarks/compare.py [TABLE ...] [--pictures FOLDER]
"""

import argparse
import importlib
from pathlib import Path

import floor
from timing import race

import fastreg

# `many` is first, since it measures a child's peak memory, which starts from that of its parent.
TABLES = [
    "many",
    "streams",
    "first",
    "fit",
    "widths",
    "sweep",
    "footprint",
    "inputs",
    "descent",
    "selection",
    "lasso",
    "panel",
    "kernels",
    "awkward",
]
WITH_PICTURES = {"sweep"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(TABLES)}; by default all")
    parser.add_argument("--pictures", type=Path, help="the folder for sweep.png")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"There is no table {unknown.pop()}. Pick from {', '.join(TABLES)}.")

    fastreg.show_config()
    for name in (name for name in TABLES if name in (arguments.tables or TABLES)):
        print(f"\n## {name}\n")
        is_drawn = arguments.pictures and name in WITH_PICTURES
        picture = [arguments.pictures / f"{name}.png"] if is_drawn else []
        importlib.import_module(f"tables.{name}").main(*picture)
    byte_rate, operation_rate = floor.rates(race(floor.calls()))
    print(f"\nReads {byte_rate / 1e9:.1f} GB/s. dgemm does {operation_rate / 1e9:.0f} GFLOP/s.")
