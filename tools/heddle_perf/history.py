"""Piecing the probes' events together into what happened to each task and each worker."""

import os
import struct
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from .elf import Binary
from .perfdata import CODES, PROBE_HEADER_BYTES, Recording, Sample
from .probes import ARGUMENTS

OUTCOMES = {3: "cancelled", 4: "discarded", 5: "expired"}
STATES = dict(enumerate(("running", "shutdown", "stop", "tidying", "terminated")))
UNKNOWN_TASK = "(unknown)"


@dataclass
class Run:
    pool: str
    name: str
    task_id: int
    start: Sample
    wait_ns: "int | None"  # in the queue, or past a timer's deadline; None if it began before the recording
    is_timer: bool
    run_ns: int = 0
    status: "int | None" = None  # None if it was still running at the end


class Mark(NamedTuple):
    """Something other than a run: a moment, or a sleep."""

    sample: Sample
    pool: str
    label: str
    length_ns: "int | None" = None


class Submission(NamedTuple):
    time_ns: int
    name: str
    body: int


class History:
    def __init__(self, recording: Recording, probes: dict[int, str], end_ns: int) -> None:
        self.recording = recording
        self.runs: list[Run] = []
        self.marks: list[Mark] = []
        self.unrun: Counter[tuple[str, str, str]] = Counter()  # by pool, task name and what befell it
        self.waiting: dict[tuple[int, int], Submission] = {}  # by process and task id
        self.running: dict[int, list[Run]] = defaultdict(list)  # by thread, the innermost last
        self.fired: dict[int, tuple[int, int]] = {}  # by thread: a timer's id and lateness
        self.parked: dict[int, Sample] = {}
        self.functions: dict[bytes, dict[int, str]] = {}
        self.bodies: dict[tuple[int, int], str] = {}
        samples = recording.probe_samples()
        self.begin_ns = samples[0].time_ns if samples else end_ns
        self.end_ns = max(samples[-1].time_ns if samples else 0, end_ns)
        self.replay(samples, probes)
        # After a loss, a start with no end does not show that the task went on.
        for run in [] if recording.lost else [run for stack in self.running.values() for run in stack]:
            run.run_ns = self.end_ns - run.start.time_ns
            self.runs.append(run)

    def replay(self, samples: list[Sample], probes: dict[int, str]) -> None:
        layouts = {
            probe: struct.Struct(f"={PROBE_HEADER_BYTES}xI" + "".join(CODES[kind] for kind in kinds))
            for probe, kinds in ARGUMENTS.items()
        }
        for sample in samples:
            probe = probes[self.recording.unpack("H", sample.raw)[0]]
            pool, *arguments = layouts[probe].unpack_from(self.recording.data, sample.raw)
            if ARGUMENTS[probe][0] == "u64":
                # The lowest four bits of an id only say whether the histograms sample the task.
                arguments[0] &= ~15
            getattr(self, f"on_{probe}")(sample, self.recording.probe_string(sample, pool), *arguments)

    def name_body(self, pid: int, address: int) -> str:
        mapping = self.recording.mapping_at(pid, address)
        if not mapping:
            return f"{address:#x}" if address else UNKNOWN_TASK
        path = os.fsdecode(mapping.path)
        if mapping.path not in self.functions:
            # While the process lives, its own view of the file comes first.
            views = (f"/proc/{pid}/map_files/{mapping.start:x}-{mapping.start + mapping.size:x}", path)
            readable = [view for view in views if os.access(view, os.R_OK)]
            self.functions[mapping.path] = Binary(readable[0]).functions() if readable else {}
        offset = address - mapping.start + mapping.offset
        function = self.functions[mapping.path].get(offset)
        return f"{function}()" if function else f"{os.path.basename(path)}+{offset:#x}"

    def name_task(self, pid: int, name: str, body: int) -> str:
        if not name and (pid, body) not in self.bodies:
            self.bodies[pid, body] = self.name_body(pid, body)
        return name or self.bodies[pid, body]

    def on_submit(self, sample: Sample, _pool: str, task_id: int, name: int, body: int) -> None:
        if task_id:
            text = self.recording.probe_string(sample, name)
            self.waiting[sample.pid, task_id] = Submission(sample.time_ns, text, body)

    def on_timer_arm(self, sample: Sample, pool: str, task_id: int, name: int, _deadline_ns: int) -> None:
        self.on_submit(sample, pool, task_id, name, 0)

    def on_timer_fire(self, sample: Sample, _pool: str, task_id: int, lateness_ns: int) -> None:
        self.fired[sample.tid] = (task_id, lateness_ns)

    def on_task_start(self, sample: Sample, pool: str, task_id: int, name: int, body: int) -> None:
        submission = self.waiting.pop((sample.pid, task_id), None)
        wait_ns = sample.time_ns - submission.time_ns if submission else None
        fired_id, lateness_ns = self.fired.pop(sample.tid, (None, 0))
        is_timer = fired_id == task_id
        if submission and not submission.body:
            # Without its firing, the time since a timer was armed says nothing.
            wait_ns = None
        text = self.name_task(sample.pid, self.recording.probe_string(sample, name), body)
        run = Run(pool, text, task_id, sample, lateness_ns if is_timer else wait_ns, is_timer)
        self.running[sample.tid].append(run)

    def on_task_end(self, sample: Sample, _pool: str, task_id: int, status: int) -> None:
        stack = self.running[sample.tid]
        # Runs nest, so whatever is above this one has lost its end.
        while stack:
            run = stack.pop()
            if run.task_id == task_id:
                run.run_ns, run.status = sample.time_ns - run.start.time_ns, status
                self.runs.append(run)
                return

    def count_unrun(self, sample: Sample, pool: str, task_id: int, what: str) -> None:
        submission = self.waiting.get((sample.pid, task_id), Submission(0, "", 0))
        name = self.name_task(sample.pid, submission.name, submission.body)
        self.unrun[pool, name, what] += 1
        self.marks.append(Mark(sample, pool, f"{what}: {name}"))

    def on_reject(self, sample: Sample, pool: str, task_id: int, _error: int) -> None:
        self.count_unrun(sample, pool, task_id, "rejected")

    def on_drop(self, sample: Sample, pool: str, task_id: int, outcome: int) -> None:
        self.fired.pop(sample.tid, None)
        self.count_unrun(sample, pool, task_id, OUTCOMES.get(outcome, "dropped"))

    def on_park(self, sample: Sample, _pool: str, _number: int) -> None:
        self.parked[sample.tid] = sample

    def on_wake(self, sample: Sample, pool: str, _number: int) -> None:
        if since := self.parked.pop(sample.tid, None):
            self.marks.append(Mark(since, pool, "parked", sample.time_ns - since.time_ns))

    def on_worker_start(self, sample: Sample, pool: str, number: int) -> None:
        self.marks.append(Mark(sample, pool, f"worker {number} starts"))

    def on_worker_exit(self, sample: Sample, pool: str, number: int) -> None:
        self.marks.append(Mark(sample, pool, f"worker {number} exits"))

    def on_state(self, sample: Sample, pool: str, state: int) -> None:
        self.marks.append(Mark(sample, pool, f"state: {STATES.get(state, state)}"))
