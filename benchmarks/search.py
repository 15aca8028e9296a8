"""Replay recorded spaces through the tuner's own search, and print the mean share of the best speed that it finds.

    python benchmarks/search.py --trials 200 --seeds 10 --json FILE.csv...

A file has a heading, and then a line for each configuration: its parameters, and last its time. An empty time is that
of a configuration that failed. Results reach the search as late as they would with --jobs compilers at work.
"""

import argparse
import csv
import json
import math
import statistics
import sys
from collections import deque
from pathlib import Path
from random import Random

from warplens.source.tuning.expressions import parameter_value
from warplens.tune.search import Axes, Search

Times = dict[int, float | None]


def read_space(path: Path) -> tuple[Axes, Times]:
    """Raises OSError and ValueError."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        lines = [[cell.strip() for cell in line] for line in csv.reader(file) if line]
    if len({len(line) for line in lines}) != 1:
        raise ValueError("it needs a heading, and lines of as many cells")
    columns = list(zip(*lines[1:], strict=True))[:-1]
    places = [{text: n for n, text in enumerate(dict.fromkeys(column))} for column in columns]
    times: Times = {}
    for *texts, time in lines[1:]:
        point = 0
        for text, place in zip(texts, places, strict=True):
            point = point * len(place) + place[text]
        times[point] = float(time) if time and 0 < float(time) < math.inf else None
    if not any(times.values()):
        raise ValueError("no configuration has a time")
    return [list(map(parameter_value, place)) for place in places], times


def searched(axes: Axes, times: Times, trials: int, seed: int, jobs: int) -> list[int]:
    search, waiting, tried = Search(axes, sorted(times), trials, seed), deque[int](), []
    while True:
        waiting += search.propose(jobs)
        if not waiting:
            return tried
        tried.append(point := waiting.popleft())
        search.record(point, times[point])


def share(times: Times, tried: list[int]) -> float:
    return min(filter(None, times.values())) / min(filter(None, map(times.get, tried)), default=math.inf)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", metavar="FILE.csv")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=8, help="compilers at work (default: 8)")
    parser.add_argument("--json", action="store_true", help="print one object, with each file's share")
    options = parser.parse_args()
    if min(options.trials, options.seeds, options.jobs) < 1:
        parser.error("--trials, --seeds and --jobs must be at least 1")
    shares, seeds = {}, range(options.seeds)
    for name in options.files:
        try:
            axes, times = read_space(Path(name))
        except (OSError, ValueError, csv.Error) as error:
            parser.error(f"{name}: {error}")
        runs = (searched(axes, times, options.trials, seed, options.jobs) for seed in seeds)
        shares[name] = statistics.mean(share(times, tried) for tried in runs)
        if not options.json:
            drawn = (Random(seed).sample(list(times), min(options.trials, len(times))) for seed in seeds)
            print(
                f"{shares[name]:.3f}  (at random {statistics.mean(share(times, each) for each in drawn):.3f})  {name}"
            )
    print(json.dumps(shares, indent=1) if options.json else f"{statistics.mean(shares.values()):.3f}  mean")
    return 0


if __name__ == "__main__":
    sys.exit(main())
