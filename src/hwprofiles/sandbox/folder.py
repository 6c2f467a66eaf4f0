"""A sandbox's folder: where its files lie, and what it remembers between starts."""

import fcntl
import os
import random
import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from hwprofiles.manifests import files
from hwprofiles.model.errors import HwpError

FORMAT = 1
LOOPBACK = "127.0.0.1"
# Below the range from which Linux numbers outgoing connections, so none takes a port while its server restarts.
PORTS = range(20_000, 32_000)

_reserved: dict[int, socket.socket] = {}


class Choices(msgspec.Struct, frozen=True, rename="camel"):
    """What the user asked of a sandbox."""

    kubernetes: str
    empty: bool = False
    bare: bool = False
    admission_plugins: tuple[str, ...] = ()
    chart_values: tuple[str, ...] = ()
    # The user's own folder of programs. Empty for those from conda-forge.
    programs: str = ""


class _AnyFormat(msgspec.Struct):
    format: int


class SandboxState(msgspec.Struct, rename="camel"):
    format: int = FORMAT
    # Of the last start that succeeded, so that a mistaken flag is not remembered.
    choices: Choices | None = None
    ports: dict[str, int] = {}
    processes: list[str] = []
    applied_samples: list[str] = []

    def port(self, name: str) -> int:
        """Returns the named port, choosing a free one the first time."""
        while name not in self.ports:
            candidate = random.SystemRandom().choice(PORTS)
            if candidate not in self.ports.values() and _is_free(candidate) and _reserve(candidate):
                self.ports[name] = candidate
        return self.ports[name]

    def forget_taken_ports(self) -> None:
        self.ports = {name: port for name, port in self.ports.items() if _is_free(port)}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.kubeconfig = path / "kubeconfig"
        self.bin = path / "bin"
        self.run = path / "run"
        self.logs = path / "logs"
        self.pki = path / "pki"
        self.data = path / "data"
        self.record_file = path / "sandbox.json"

    def log(self, process: str) -> Path:
        return self.logs / f"{process}.log"

    def kubeconfig_of(self, process: str) -> Path:
        return self.pki / f"{process}.kubeconfig"

    def shell_line(self) -> str:
        """Points a shell's kubectl, helm and hwp at this sandbox."""
        return f'export KUBECONFIG={shlex.quote(str(self.kubeconfig))} PATH={shlex.quote(str(self.bin))}:"$PATH"'

    def exists(self) -> bool:
        return self.record_file.exists()

    def prepare(self) -> None:
        """Makes the folder a sandbox's, unless that would overwrite someone's files. Needs the lock."""
        private = (self.run, self.logs, self.pki, self.data)
        if not self.exists():
            if taken := [path.name for path in (self.kubeconfig, self.bin, *private) if path.exists()]:
                raise HwpError(
                    f"{self.path} is not a sandbox, and already holds {', '.join(taken)}. Choose another --dir."
                )
            self.save(SandboxState())
        self.bin.mkdir(exist_ok=True)
        for path in private:
            path.mkdir(mode=0o700, exist_ok=True)

    def load(self) -> SandboxState:
        if not self.exists():
            raise HwpError(f"There is no sandbox in {self.path}. Start one with `hwp sandbox up`, or check --dir.")
        content = self.record_file.read_bytes()
        try:
            if msgspec.json.decode(content, type=_AnyFormat).format > FORMAT:
                raise HwpError(f"A newer hwp made the sandbox in {self.path}. Upgrade, or choose another --dir.")
            return msgspec.json.decode(content, type=SandboxState)
        except msgspec.DecodeError as error:
            raise HwpError(
                f"{self.record_file} is damaged ({error}). Run `hwp sandbox down`, then delete the folder."
            ) from error

    def save(self, record: SandboxState) -> None:
        write_private(self.record_file, msgspec.json.format(msgspec.json.encode(record)) + b"\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lets one `up` or `down` at a time work on this sandbox."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "hwprofiles/sandbox"


def write_private(path: Path, content: bytes) -> None:
    files.replace(path, content, private=True)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        # As servers do; otherwise the closed connections of the last run would count as use.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def _reserve(port: int) -> bool:
    """Keeps a sandbox that starts at the same time from choosing it, since its server listens only seconds later.

    Linux gives an abstract socket's name to one process, and takes it back when that ends.
    """
    if port not in _reserved:
        holder = socket.socket(socket.AF_UNIX)
        try:
            holder.bind(f"\0hwprofiles-sandbox-port-{port}")
        except OSError:
            holder.close()
            return False
        _reserved[port] = holder
    return True
