"""Times models on the GPU, each beside PyTorch, and can write the manual's tables.

It exports the models, compiles each untuned and, outside the zoo, tuned, and checks the outputs.
Rows and peers compile all at once, and when the machine is quiet again each row is timed in turn.
A failure is reported in its row, and the other rows go on.
"""

import argparse
import collections
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import cases
from bench.processes import StepError, TorchPeer, call, turn_at, verify, write_cases
from bench.speed import comparison
from bench.speed.workloads import GROUPS, PEERS, WORKLOADS, Workload

CORES = len(os.sched_getaffinity(0))
RECORDS = Path(__file__).parent / "records" / "h100.tsv"
# A deep model with random weights may be further off than the type's tolerance in PyTorch too.
MOST_ERROR_OVER_PYTORCH = 1.5


class Row:
    def __init__(self, name: str, args: argparse.Namespace) -> None:
        self.name = name
        self.args = args
        self.workload: Workload = WORKLOADS[name]
        self.model = self.workload.model(args.folder)
        tunes = (args.search_space or args.records) and not self.workload.in_zoo
        self.builds = ["untuned", "tuned"] if tunes else ["untuned"]
        self.lock = args.folder / "autotuning.lock"
        self.peers: list[TorchPeer] = []
        self.figures: comparison.Figures = {}

    def say(self, text: str) -> None:
        sys.stdout.write(f"{self.name:<24} {text}\n")
        sys.stdout.flush()

    def hvm(self, verb: str, *words: object) -> str:
        return call(self.args.program, verb, *words, timeout=self.args.timeout)

    def file(self, build: str) -> Path:
        return self.model.folder / f"{self.name}.{build}.hvm"

    def compile(self, build: str) -> None:
        flags = [] if self.workload.in_zoo else self.model.dim_flags(self.workload.shape)
        flags += [f"--target={self.args.target}", f"--dtype={self.workload.dtype}"]
        if build == "tuned":
            flags += [f"--search-space={self.args.search_space}"]
            flags += [f"--tuning={self.args.records}"] if self.args.records else []
        start = time.monotonic()
        self.hvm("compile", self.model.onnx, "-o", self.file(build), *flags)
        self.say(f"{build}: compiled in {time.monotonic() - start:.1f} s")

    def tune(self) -> None:
        if "tuned" in self.builds:
            with turn_at(self.lock):
                self.compile("tuned")

    def check(self) -> None:
        limit, beside = cases.TOLERANCES[self.workload.dtype], ""
        if self.workload.in_zoo:
            theirs = float(self.model.half_error_file.read_text())
            limit, beside = (
                max(limit, MOST_ERROR_OVER_PYTORCH * theirs),
                f", PyTorch's {theirs:.1e}",
            )
        for build in self.builds:
            file = self.file(build)
            error = verify(self.args.program, file, self.model, self.workload.shape, limit)
            self.say(f"{build}: relative L2 {error:.1e}{beside}")

    def start_peers(self, slow: bool) -> None:
        """max-autotune takes as long as everything else together, so it has a process to itself."""
        wanted = self.workload.peers if self.args.peers is None else self.args.peers
        if peers := [peer for peer in wanted if (peer == "max-autotune") == slow]:
            lock = f"--lock={self.lock}"
            self.peers.append(TorchPeer(self.name, *peers, lock, timeout=self.args.peer_timeout))

    def time(self) -> None:
        flags = ["--input", self.model.inputs(self.workload.shape), "--queue=20", "--seconds=0.3"]
        for build in self.builds:
            report = json.loads(self.hvm("bench", self.file(build), *flags, "--json"))
            self.figures[build] = report["median_ms"]
        try:
            for peer in reversed(self.peers):
                self.figures |= peer.figures()
        finally:
            self.say(", ".join(f"{way} {ms:.3f} ms" for way, ms in self.figures.items()))

    def profile(self) -> None:
        flags = ["--input", self.model.inputs(self.workload.shape), "--profile", "--seconds=0.1"]
        report = json.loads(self.hvm("bench", self.file(self.builds[-1]), *flags, "--json"))
        kinds: dict[str, list[float]] = collections.defaultdict(list)
        for launch in report["profiles"][0]["launches"]:
            ops = " ".join(launch.get("ops", ["(a copy)"]))
            kinds[f"{ops[:70]} [{launch.get('schedule')}]"].append(launch["us"])
        for kind in sorted(kinds, key=lambda kind: -sum(kinds[kind]))[: self.args.profile]:
            self.say(f"{sum(kinds[kind]):7.0f} us in {len(kinds[kind]):3} of {kind}")


def compare(rows: list[Row]) -> list[Row]:
    """Returns the rows for which every step succeeded."""
    sound = list(rows)

    def attempt(row: Row, step: str, *arguments: str) -> None:
        try:
            if row in sound:
                getattr(row, step)(*arguments)
        except StepError as error:
            row.say(f"FAILED: {error}")
            sound.remove(row)

    models = {row.model for row in rows}

    def export(model: cases.Model) -> None:
        users = [row for row in rows if row.model == model]
        try:
            write_cases(model, {row.workload.shape for row in users}, max(1, CORES // len(models)))
        except StepError as error:
            for row in users:
                row.say(f"FAILED: {error}")
                sound.remove(row)

    # Tuning takes every core and the GPU, so most peers wait for it.
    tunes = any("tuned" in row.builds for row in rows)
    for row in rows:
        row.start_peers(slow=True)
        if not tunes:
            row.start_peers(slow=False)
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(export, models))
        list(pool.map(lambda row: attempt(row, "compile", "untuned"), rows))
        for row in rows:
            attempt(row, "tune")
        list(pool.map(lambda row: attempt(row, "check"), rows))
    for row in sound if tunes else ():
        row.start_peers(slow=False)
    for row in rows:
        for peer in row.peers:
            peer.wait_until_ready()
    for row in rows:
        with turn_at(row.lock):
            attempt(row, "time")
            if row.args.profile:
                attempt(row, "profile")
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        metavar="ROW",
        help=f"of {', '.join([*GROUPS, *WORKLOADS])}; default: all",
    )
    add(
        "--peers",
        nargs="*",
        choices=PEERS,
        help="default: each row's own; give none to leave them out",
    )
    add("--search-space", type=int, choices=(0, 1, 2), default=2)
    add("--records", default=RECORDS, help="the file of tuning records, or '' for the cache's")
    add("--write", type=Path, metavar="PAGE", help="update the tables in docs/performance.md")
    add("--profile", type=int, metavar="N", help="show each row's N slowest kinds of launch")
    add("--program", default="build/bin/hidet-vm")
    add("--folder", type=Path, default=Path("build/models"))
    add("--target", default="sm_90a")
    add("--timeout", type=float, default=600, help="seconds for each call of hidet-vm")
    add("--peer-timeout", type=float, default=900, help="seconds for torch.compile")
    args = parser.parse_args()
    if unknown := set(args.rows) - {*GROUPS, *WORKLOADS}:
        parser.error(f"there is no row called {min(unknown)}")
    args.folder.mkdir(parents=True, exist_ok=True)

    names = (name for word in args.rows or GROUPS for name in GROUPS.get(word, [word]))
    rows = [Row(name, args) for name in dict.fromkeys(names)]
    sound = compare(rows)
    measured = {row.workload.title: row.figures for row in sound}
    for table in comparison.TABLES:
        if any(row.name in table.workloads for row in sound):
            print("", *table.lines(measured), sep="\n")
            if args.write:
                table.update(args.write, measured)
    return 0 if sound == rows else 1


if __name__ == "__main__":
    sys.exit(main())
