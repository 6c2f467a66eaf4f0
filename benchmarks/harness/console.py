"""`hwp console` as a process of its own, with someone signed in to it."""

from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.harness.caller import get_once
from benchmarks.harness.programs import HWP, port_for, serving
from benchmarks.harness.run import require, wait_until


class Console:
    def __init__(self, kubeconfig: Path, log: Path, stack: ExitStack) -> None:
        self._port = port_for(str(log))
        flags = (f"--kubeconfig={kubeconfig}", f"--port={self._port}", "--no-browser")
        self.server = stack.enter_context(serving(HWP, "console", *flags, log=log))
        wait_until(self._address, "the console's address")
        signed_in = get_once(self._port, f"/?{urlsplit(self._address()).query}")
        self._headers = {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]}

    def load(self, path: str, showing: str) -> float:
        """The seconds that the page took."""
        page = get_once(self._port, path, self._headers).checked()
        require(showing.encode() in page.body, f"{path} does not show {showing}")
        return page.seconds

    def _address(self) -> str:
        self.server.require_running()
        line, end, _ = self.server.log.read_text().partition("\n")
        return line if end else ""
