"""What a program or a library says about itself, through readelf: its probes and its functions."""

import os
import re
from dataclasses import dataclass

from .console import output_of

SEGMENT = re.compile(r"^\s*LOAD\s+(0x\w+) (0x\w+) 0x\w+ (0x\w+)", re.M)
BASE_SECTION = re.compile(r"\] \.stapsdt\.base\s+\w+\s+(\w+)")
NOTE = re.compile(
    r"Provider: heddle\s+Name: (\w+)\s+Location: (\w+), Base: (\w+), Semaphore: (\w+)\s+Arguments: (.*)"
)
FUNCTION = re.compile(r"^\s*\d+: (\w+)\s+\w+ FUNC\s+\w+\s+\w+\s+\d+ (.+)", re.M)


@dataclass(frozen=True)
class Site:
    """One place where a probe fires. The compiler makes several of an inlined probe."""

    probe: str
    offset: int
    semaphore_offset: int
    operands: tuple[str, ...]


class Binary:
    """An ELF file, held open so that it stays the same one even if its path is replaced."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        # This name also has no spaces, which the kernel's syntax for probes cannot quote.
        self.path = f"/proc/{os.getpid()}/fd/{self.descriptor}"
        self.headers = self.read("--segments", "--sections", "--notes")
        self.segments = [[int(field, 16) for field in fields] for fields in SEGMENT.findall(self.headers)]

    def read(self, *options: str) -> str:
        # A file that is not ELF gives no output, and so has no probes and no functions.
        return output_of("readelf", "--wide", *options, self.path, check=False)

    def offset_of(self, address: int) -> int:
        offsets = (address - start + offset for offset, start, size in self.segments if 0 <= address - start < size)
        return next(offsets, 0)

    def sites(self) -> list[Site]:
        base = BASE_SECTION.search(self.headers)
        sites = []
        for probe, location, noted_base, semaphore, arguments in NOTE.findall(self.headers):
            # Tools that move a file's sections leave its notes as they were.
            shift = int(base[1], 16) - int(noted_base, 16) if base else 0
            offset, semaphore_offset = (self.offset_of(int(address, 16) + shift) for address in (location, semaphore))
            operands = tuple(re.split(r"(?:^| )-?\d@", arguments.strip())[1:])
            sites.append(Site(probe, offset, semaphore_offset, operands))
        return sites

    def functions(self) -> dict[int, str]:
        """By offset in the file."""
        symbols = FUNCTION.findall(self.read("--syms", "--demangle"))
        return {self.offset_of(int(address, 16)): name for address, name in symbols}
