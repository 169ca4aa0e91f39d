"""Times encoders and CNNs on the GPU, each beside PyTorch, and can write the manual's table.

It exports the models, compiles each untuned and tuned, and checks both files' outputs. The peers
compile all at once, and when the machine is quiet again each row is timed beside its peers.
A failure is reported in its row, and the other rows go on.
"""

import argparse
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import cases
from bench.processes import StepError, TorchPeer, call, turn_at, verify, write_cases
from bench.speed import comparison
from bench.speed.workloads import PEERS, WORKLOADS, Workload

CORES = len(os.sched_getaffinity(0))
RECORDS = Path(__file__).parent / "records" / "h100.tsv"


class Row:
    def __init__(self, name: str, args: argparse.Namespace) -> None:
        self.name = name
        self.args = args
        self.workload: Workload = WORKLOADS[name]
        self.model = self.workload.model(args.folder)
        self.builds = ["untuned", "tuned"] if args.search_space or args.records else ["untuned"]
        self.lock = args.folder / "autotuning.lock"
        self.peers: list[TorchPeer] = []
        self.figures: comparison.Figures = {}

    def say(self, text: str) -> None:
        sys.stdout.write(f"{self.name:<20} {text}\n")
        sys.stdout.flush()

    def hvm(self, verb: str, *words: object) -> str:
        return call(self.args.program, verb, *words, timeout=self.args.timeout)

    def file(self, build: str) -> Path:
        return self.model.folder / f"{self.name}.{build}.hvm"

    def compile(self, build: str) -> None:
        flags = self.model.dim_flags(self.workload.shape)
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
        workload = self.workload
        for build in self.builds:
            error = verify(
                self.args.program, self.file(build), self.model, workload.shape, workload.dtype
            )
            self.say(f"{build}: relative L2 {error:.1e}")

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
            self.say(comparison.table_row(self.workload.title, self.figures))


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

    for row in rows:
        row.start_peers(slow=True)
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(export, models))
        list(pool.map(lambda row: attempt(row, "compile", "untuned"), rows))
        # Tuning takes every core and the GPU.
        for row in rows:
            attempt(row, "tune")
        list(pool.map(lambda row: attempt(row, "check"), rows))
    for row in sound:
        row.start_peers(slow=False)
    for row in rows:
        for peer in row.peers:
            peer.wait_until_ready()
    print(comparison.HEADER)
    for row in rows:
        with turn_at(row.lock):
            attempt(row, "time")
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(WORKLOADS)}")
    add("--peers", nargs="*", choices=PEERS, help="default: each row's own four")
    add("--search-space", type=int, choices=(0, 1, 2), default=2)
    add("--records", default=RECORDS, help="the file of tuning records, or '' for the cache's")
    add("--write", type=Path, metavar="PAGE", help="update the table in docs/performance.md")
    add("--program", default="build/bin/hidet-vm")
    add("--folder", type=Path, default=Path("build/models"))
    add("--target", default="sm_90a")
    add("--timeout", type=float, default=600, help="seconds for each call of hidet-vm")
    add("--peer-timeout", type=float, default=900, help="seconds for torch.compile")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(WORKLOADS):
        parser.error(f"there is no row called {min(unknown)}")
    args.folder.mkdir(parents=True, exist_ok=True)

    rows = [Row(name, args) for name in args.rows or WORKLOADS]
    sound = compare(rows)
    if args.write:
        comparison.update_page(args.write, {row.workload.title: row.figures for row in sound})
    return 0 if sound == rows else 1


if __name__ == "__main__":
    sys.exit(main())
