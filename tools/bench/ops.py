"""Runs the benchmark of single ops in ops.cc with the given flags, and summarises each family."""

import collections
import json
import os
import statistics
import subprocess
import sys
import tempfile

COUNTERS = {"memcpy": "Lead over a memcpy", "off": "Over oneDNN off", "raw": "Over raw oneDNN"}


def main() -> None:
    with tempfile.NamedTemporaryFile() as report:
        command = [os.environ["OARLOCK_OPS"], f"--benchmark_out={report.name}", *sys.argv[1:]]
        # Two CPUs give it two threads.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        subprocess.run(command, check=True, stdout=sys.stderr)
        rows = json.load(report)["benchmarks"]
    families = collections.defaultdict(list)
    for row in rows:
        families[row["name"].split("/")[0]].append(row)
    print("Each cell has the least, the median and the most.\n")
    print(f"| Family | Cases | {' | '.join(COUNTERS.values())} |\n|---|---|---|---|---|")
    for family, cases in families.items():
        columns = ([case[name] for case in cases if name in case] for name in COUNTERS)
        cells = (
            f"{min(c):.2g}, {statistics.median(c):.3g}, {max(c):.3g}" if c else "" for c in columns
        )
        print(f"| {family} | {len(cases)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
