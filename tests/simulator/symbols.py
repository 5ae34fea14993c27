"""Source lines for the code addresses that the simulated programs print."""

import re
import subprocess
from pathlib import Path

SITE = re.compile(r"<(0x[0-9a-f]+)>")


def source_lines(program: Path, sites: list[str]) -> dict[str, list[str]]:
    """Maps each return address to its call's line, followed by the lines into which that was inlined."""
    calls = "".join(f"{int(site, 16) - 1:#x}\n" for site in sites)
    command = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "--exe", str(program)]
    output = subprocess.run(command, input=calls, capture_output=True, text=True, check=True).stdout
    lines = {}
    for site, block in zip(sites, re.split(r"(?m)^0x[0-9a-f]+\n", output)[1:]):
        rows = block.splitlines()
        lines[site] = [f"{shorten(place)} {re.split('[(<]', name)[0]}()" for name, place in zip(rows[::2], rows[1::2])]
    return lines


def shorten(place: str) -> str:
    return re.sub(r"^(\./)+|^/.*/include/| \(discriminator \d+\)", "", place)


def symbolise(program: Path, report: str) -> str:
    lines = source_lines(program, sorted(set(SITE.findall(report))))
    return SITE.sub(lambda site: " < ".join(lines[site[1]]), report)
