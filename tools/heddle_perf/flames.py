"""Sampled stacks: the hottest functions, and a flame graph."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from .console import Failure, output_of, print_table, printable
from .perfdata import Recording

DEBIAN_RENDERER = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
FRAME = re.compile(r"^\t\s*[0-9a-f]+ (.*?) \((/.*|\[.*\]|inlined)\)$", re.M)
# The renderer splits on semicolons, and puts names inside quotes in scripts and attributes. These look the same.
LOOKALIKES = str.maketrans({";": "\u037e", "'": "\u2019", '"': "\u201d", "\\": "\u2216"})


class Frame(NamedTuple):
    function: str
    file: str


# A thread's name, and its frames from the innermost out.
Stacks = Counter[tuple[str, tuple[Frame, ...]]]


def find_renderer() -> str:
    renderer = shutil.which("flamegraph.pl") or DEBIAN_RENDERER
    if not os.path.exists(renderer):
        sentence = "flamegraph.pl is not on the PATH; Debian has it in libdevel-nytprof-perl."
        raise Failure(sentence, os.EX_UNAVAILABLE)
    return renderer


def read_stacks(data: Path, recording: Recording) -> Stacks:
    stacks: Stacks = Counter()
    script = output_of("perf", "script", f"--input={data}", "--fields=tid,ip,sym,dso", "--no-inline")
    for sample, count in Counter(script.split("\n\n")).items():
        if tid := re.match(r"\s*(\d+)", sample):
            # The workers of a pool differ only in their number.
            thread = re.sub(r"-\d+$", "-*", recording.thread_name(int(tid[1])))
            frames = []
            for function, path in FRAME.findall(sample):
                file = os.path.basename(path).strip("[]")
                frames.append(Frame(f"[{file}]" if function == "[unknown]" else function, file))
            stacks[thread, tuple(frames or [Frame("[unknown]", "unknown")])] += count
    return stacks


def print_hottest(stacks: Stacks, lost: int, limit: int) -> None:
    own: Counter[Frame] = Counter()
    within: Counter[Frame] = Counter()
    for (_, frames), count in stacks.items():
        own[frames[0]] += count
        within.update(dict.fromkeys(frames, count))
    total = sum(stacks.values())
    rows = [[f"{count / total:.1%}", f"{within[frame] / total:.1%}", *frame] for frame, count in own.most_common(limit)]
    print(f"{total} samples, {lost} events lost")
    print_table("Hottest functions", ">><<", ["self", "total", "function", "file"], rows)


def write_graph(stacks: Stacks, renderer: str, path: Path) -> None:
    lines = []
    for (thread, frames), count in stacks.items():
        names = [thread, *(frame.function for frame in reversed(frames))]
        lines.append(";".join(printable(name).translate(LOOKALIKES) for name in names) + f" {count}\n")
    # -CS has the renderer cut long names between characters, not inside them.
    command = ("perl", "-CS", renderer, "--title=CPU time", "--encoding=UTF-8", "--hash")
    path.write_text(output_of(*command, feed="".join(lines)), encoding="utf-8")
