"""Commands and servers as processes of their own, with the time and memory that they take."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness.results import note
from benchmarks.harness.run import require
from hwprofiles.sandbox import programs
from hwprofiles.sandbox.folder import SandboxState

HWP = Path(sys.executable).with_name("hwp")
PEERS = {"opa": "1.17.0", "conftest": "0.68.0"}

_ports = SandboxState()


def peer(name: str) -> Path:
    """A program that we are compared with, downloaded once into the sandboxes' cache."""
    version = PEERS[name]
    return programs.ensure_packages(f"{name}-{version}", f"{name} {version}", [f"{name} =={version}"], note) / name


def port_for(purpose: str) -> int:
    return _ports.port(purpose)


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_memory: int
    """Linux counts what this process held when it started the command, so small figures mean nothing."""
    output: bytes


def finish(*command: str | Path, status: int = 0) -> Finished:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, ending, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(ending)
        output.seek(0)
        errors.seek(0)
        require(process.returncode == status, f"{command[0]} ended with {process.returncode}: {errors.read(500)!r}")
        return Finished(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, output.read())


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def peak_memory(self) -> int:
        self.require_running()
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024

    @property
    def cpu_seconds(self) -> float:
        self.require_running()
        # proc(5): utime and stime, counted from the field after the command's name.
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def require_running(self) -> None:
        if self.process.poll() is not None:
            require(False, f"a server has stopped, and its log ends {self.log.read_text()[-500:]!r}")


@contextmanager
def serving(*command: str | Path, log: Path) -> Iterator[Server]:
    as_in_image = os.environ | {"MALLOC_ARENA_MAX": "1"}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=as_in_image) as process,
    ):
        try:
            yield Server(process, log)
        finally:
            process.kill()
