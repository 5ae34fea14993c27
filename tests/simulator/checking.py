"""Runs scenes under seeded schedules: on the library, on planted faults, and on the machine's own litmus tests."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import trees
from faults import FAULTS, Fault
from symbols import symbolise

LITMUS_SCHEDULES = 300


@dataclass(frozen=True)
class Scene:
    name: str
    share: int
    must_report: str


@dataclass(frozen=True)
class Run:
    """Seeds up to the first that failed."""

    schedules: int
    failed_seed: int | None
    output: str

    @property
    def kind(self) -> str:
        return self.output.partition(":")[0]


def build(pool: str, jobs: int) -> Path:
    return trees.build("check", trees.FOR_CHECKING, [f"check-{pool}"], jobs) / f"check-{pool}"


def list_scenes(program: Path) -> list[Scene]:
    rows = subprocess.run([program], capture_output=True, text=True, check=True).stdout.splitlines()
    return [Scene(name, int(share), kind) for name, share, kind in (row.split("\t") for row in rows)]


def allot(program: Path, names: list[str], schedules: int) -> dict[str, int]:
    """Shares the schedules among the named scenes, or else among all of the library's."""
    shares = {scene.name: scene.share for scene in list_scenes(program)}
    if unknown := set(names) - set(shares):
        sys.exit(f"There is no scene {unknown.pop()}. These are the scenes: {' '.join(shares)}")
    chosen = {name: shares[name] or 1 for name in names} or {name: share for name, share in shares.items() if share}
    return {name: -(-schedules * share // sum(chosen.values())) for name, share in chosen.items()}


def run(program: Path, scene: str, first_seed: int, count: int, trace: bool = False) -> Run:
    command = [str(program), scene, str(first_seed), str(count)] + ["trace"] * trace
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode == 0:
        return Run(count, None, result.stdout)
    if result.returncode != 1:
        sys.exit(f"{' '.join(command)} ended with status {result.returncode}\n{result.stdout}")
    report, _, seed = result.stdout.rstrip().rpartition("\n")
    return Run(int(seed) - first_seed + 1, int(seed), report)


def check(pool: str, scenes: list[str], first_seed: int, schedules: int, jobs: int) -> bool:
    program = build(pool, jobs)
    counts = allot(program, scenes, schedules)
    start = time.monotonic()
    total = failures = 0
    with ThreadPoolExecutor(jobs) as threads:
        for scene, result in zip(counts, threads.map(lambda name: run(program, name, first_seed, counts[name]), counts)):
            total += result.schedules
            if result.failed_seed is not None:
                failures += 1
                print(f"Scene {scene} fails with seed {result.failed_seed}\n{symbolise(program, result.output)}")
                print(f"To see each step: tools/simulate replay --pool {pool} {scene} {result.failed_seed}\n", flush=True)
    seconds = time.monotonic() - start
    print(f"Simulated {total} schedules of {pool} in {seconds:.1f} s: {failures} of {len(counts)} scenes failed")
    return not failures


def replay(pool: str, scene: str, seed: int, jobs: int) -> bool:
    program = build(pool, jobs)
    allot(program, [scene], 1)
    result = run(program, scene, seed, 1, trace=True)
    print(symbolise(program, result.output))
    return result.failed_seed is None


def selftest(jobs: int) -> bool:
    program = build("heddle", jobs)
    complaints = []
    scenes = list_scenes(program)
    for scene in scenes:
        if not scene.share:
            result = run(program, scene.name, 1, LITMUS_SCHEDULES)
            if result.kind != scene.must_report:
                complaints.append(f"{scene.name} should report {scene.must_report or 'nothing'}\n{result.output}")
            continue
        # A seed must do the same in a new process, whatever ran before it, and not the same as another seed.
        first, second, both = (run(program, scene.name, *seeds, trace=True) for seeds in ((1, 1), (2, 1), (1, 2)))
        expected = first.output + (second.output if first.failed_seed is None else "")
        if both.output != expected or first.output == second.output:
            complaints.append(f"The seed alone does not decide the schedule of {scene.name}")
    # A stale edit is found here in a moment, and not only when the faults are next built.
    for fault in FAULTS:
        trees.edited_sources([fault.edit])
    for complaint in complaints:
        print(symbolise(program, complaint))
    print(f"The simulator's tests of itself: {len(complaints)} of {len(scenes)} failed")
    return not complaints


def catch(fault: Fault, healthy: Path, budget: int, verbose: bool) -> bool:
    tree = f"fault-{fault.name}"
    trees.clone("check", tree)
    program = trees.build(tree, [*trees.FOR_CHECKING, fault.edit], [healthy.name], 1) / healthy.name
    result = run(program, fault.scene, 1, budget)
    # A report proves nothing if the scene gives one without the fault too.
    caught = result.failed_seed is not None and run(healthy, fault.scene, 1, result.schedules).failed_seed is None
    verdict = result.kind if caught else "NOT CAUGHT" if result.failed_seed is None else "FAILS WITHOUT THE FAULT"
    report = f"\n  {fault.description}\n{symbolise(program, result.output)}" if verbose else ""
    print(f"{fault.name:28} {fault.scene:14} {result.schedules:6} of {budget:6}  {verdict}{report}", flush=True)
    trees.remove(tree)
    return caught


def catch_faults(names: list[str], schedules: int, jobs: int) -> bool:
    """Each fault gets the seeds that its scene has in a check of that many schedules."""
    if unknown := set(names) - {fault.name for fault in FAULTS}:
        sys.exit(f"There is no fault {unknown.pop()}. These are the faults: {' '.join(f.name for f in FAULTS)}")
    healthy = build("heddle", jobs)
    budgets = allot(healthy, [], schedules)
    faults = [fault for fault in FAULTS if fault.name in names or not names]
    print(f"{'Planted fault':28} {'Scene':14} {'Schedules':>16}  Report", flush=True)
    with ThreadPoolExecutor(jobs) as threads:
        caught = sum(threads.map(lambda fault: catch(fault, healthy, budgets[fault.scene], bool(names)), faults))
    print(f"Caught {caught} of {len(faults)} planted faults")
    return caught == len(faults)
