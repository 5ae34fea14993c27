"""The command line, and the steps of its two commands."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from . import flames, probes, tables, timeline
from .console import Failure, say
from .history import History
from .perfdata import Recording
from .record import Command, Session, Target, record, stop_requests

USAGE = "%(prog)s {profile,trace} [OPTION...] {--pid PID | -- COMMAND...}"
DESCRIPTION = """\
Shows where a program that uses Heddle spends its time. 'profile' samples its stacks, prints the hottest functions and
writes a flame graph. 'trace' records Heddle's probes, prints queue wait and run time by pool and task name with the
slowest tasks, and writes a timeline that Perfetto opens; it needs root."""
EPILOG = """\
Recording ends with the program, after --duration, or on Ctrl-C. A command that is still running then gets SIGTERM; a
process given by --pid goes on. The exit status is 77 for a missing permission, 69 for a missing program, 1 or 2 for
other errors, and otherwise that of the command."""
OUTPUTS = {"profile": "heddle-profile.svg", "trace": "heddle-trace.json"}
PACKAGES = {"perf": "linux-perf", "readelf": "binutils", "perl": "perl"}


def positive(text: str) -> int:
    if not 0 < int(text) < 2**31:
        raise ValueError(text)
    return int(text)


def seconds(text: str) -> float:
    if not 0 < float(text) < 2**31:
        raise ValueError(text)
    return float(text)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="heddle-perf", usage=USAGE, description=DESCRIPTION, epilog=EPILOG)
    add = parser.add_argument
    add("action", choices=OUTPUTS, help=argparse.SUPPRESS)
    add("-p", "--pid", type=positive, help="observe this running process")
    add("-d", "--duration", type=seconds, metavar="SECONDS", help="stop after this long")
    add("-o", "--output", type=Path, metavar="FILE", help=f"default: {' or '.join(OUTPUTS.values())}")
    add("-n", "--top", type=positive, default=10, metavar="ROWS", help="rows in each table; default: 10")
    add("--frequency", type=positive, default=997, metavar="HZ", help="profile: samples a second; default: 997")
    add("--buffer", type=positive, default=16384, metavar="KIB", help="trace: for each CPU; default: 16384")
    add("--binary", action="append", default=[], metavar="FILE", help="trace: also probe this program or library")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, extra = parser.parse_known_args(arguments[:split])
    if extra:
        parser.error(f"{extra[0]} is not an option; a command goes after --")
    options.command = arguments[split + 1 :]
    if bool(options.pid) == bool(options.command):
        parser.error("give either --pid or a command after --")
    options.output = options.output or Path(OUTPUTS[options.action])
    return options


def check_ready(options: argparse.Namespace) -> None:
    """Finds what would fail after the recording, which may be hard to repeat."""
    for program in ("perf", "perl" if options.action == "profile" else "readelf"):
        if not shutil.which(program):
            raise Failure(f"{program} is not on the PATH; Debian has it in {PACKAGES[program]}.", os.EX_UNAVAILABLE)
    if options.command and not shutil.which(options.command[0]):
        raise Failure(f"{options.command[0]} is not a command that can be run.")
    output = options.output
    writable = os.access(output if output.exists() else f"{output.parent}/.", os.W_OK)
    if output.is_dir() or not writable:
        raise Failure(f"cannot write {output}; choose another file with --output.")


def profile(options: argparse.Namespace, target: Target, data: Path) -> None:
    renderer = flames.find_renderer()
    with stop_requests() as stop:
        # The software clock needs no hardware counter.
        events = ["--event=cpu-clock", f"--freq={options.frequency}", "--call-graph=fp"]
        record(Session(target, data, options.duration, stop), events)
    recording = Recording(data)
    stacks = flames.read_stacks(data, recording)
    recording.report_losses("try a lower --frequency")
    if not stacks:
        raise Failure("the program used too little CPU time to be sampled; 'trace' shows waiting too.")
    flames.write_graph(stacks, renderer, options.output)
    flames.print_hottest(stacks, recording.lost, options.top)
    print(f"\nFlame graph, for a browser: {options.output}")


def trace(options: argparse.Namespace, target: Target, data: Path) -> None:
    events = probes.Events()
    files = probes.files_of_command(options.command[0]) if options.command else probes.files_of_process(target.pid)
    with stop_requests() as stop, events.added(files + options.binary) as names:
        chosen = [f"--event={events.group}:{name}" for name in names.values()]
        end_ns = record(Session(target, data, options.duration, stop), [*chosen, f"--mmap-pages={options.buffer}K"])
    history = History(Recording(data), names, end_ns)
    history.recording.report_losses("try a larger --buffer")
    timeline.write(history, options.output)
    tables.print_all(history, options.top)
    print(f"\nTimeline, for Perfetto: {options.output}")


def run(options: argparse.Namespace) -> int:
    check_ready(options)
    target = Command(options.command) if options.command else Target(options.pid)
    with tempfile.TemporaryDirectory(prefix="heddle-perf.") as directory:
        (profile if options.action == "profile" else trace)(options, target, Path(directory, "perf.data"))
    return target.status


def main() -> int:
    try:
        return run(parse(sys.argv[1:]))
    except Failure as failure:
        say(str(failure))
        return failure.status
    except PermissionError as error:
        say(f"permission to use {error.filename} is missing, so run this as root.")
        return os.EX_NOPERM
    except OSError as error:
        say(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
        return 1
    except KeyboardInterrupt:
        return 130


sys.exit(main())
