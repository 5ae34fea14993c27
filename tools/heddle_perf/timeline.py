"""A history in the Chrome trace format: a track for each thread, and the waits beside them."""

import json
from collections.abc import Iterator
from pathlib import Path

from .history import History
from .perfdata import Sample


def events(history: History) -> Iterator[dict[str, object]]:
    def event(phase: str, name: str, category: str, sample: Sample, earlier_ns: int = 0) -> dict[str, object]:
        time_us = (sample.time_ns - earlier_ns - origin_ns) / 1000
        return {"ph": phase, "name": name, "cat": category, "ts": time_us, "pid": sample.pid, "tid": sample.tid}

    # A timer may have been due before the recording began.
    origin_ns = min([history.begin_ns, *(run.start.time_ns - (run.wait_ns or 0) for run in history.runs)])
    samples = [run.start for run in history.runs] + [mark.sample for mark in history.marks]
    for pid, tid in sorted({(sample.pid, sample.tid) for sample in samples}):
        for kind, named in (("process_name", pid), ("thread_name", tid)):
            name = history.recording.thread_name(named)
            yield {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}}
    for number, run in enumerate(history.runs):
        # An id is a string because it is too large for a JavaScript number.
        details: dict[str, object] = {"pool": run.pool, "id": str(run.task_id)}
        details["status"] = "still running" if run.status is None else run.status
        if run.wait_ns is not None:
            details["late_us" if run.is_timer else "wait_us"] = run.wait_ns / 1000
            label = f"{'late' if run.is_timer else 'queued'} in {run.pool}"
            yield event("b", label, "wait", run.start, run.wait_ns) | {"id": number, "args": {"task": run.name}}
            yield event("e", label, "wait", run.start) | {"id": number}
        yield event("X", run.name, "task", run.start) | {"dur": run.run_ns / 1000, "args": details}
    for mark in history.marks:
        extent: dict[str, object] = {"s": "t"} if mark.length_ns is None else {"ph": "X", "dur": mark.length_ns / 1000}
        yield event("i", mark.label, "pool", mark.sample) | extent | {"args": {"pool": mark.pool}}


def write(history: History, path: Path) -> None:
    with path.open("w") as file:
        file.write('{"traceEvents":[')
        for index, event in enumerate(events(history)):
            file.write(("," if index else "") + "\n" + json.dumps(event, separators=(",", ":")))
        file.write("\n]}\n")
