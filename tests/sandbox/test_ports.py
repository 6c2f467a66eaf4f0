"""Sandboxes that start at the same time."""

import subprocess
import sys

from hwprofiles.sandbox.folder import SandboxState

CHOOSES_BETWEEN = """
import sys
from hwprofiles.sandbox import folder
taken, *others = map(int, sys.argv[1:])
folder.PORTS = [taken] * 1000 + others
print(folder.SandboxState().port("etcd"))
"""


def test_a_port_that_one_process_has_chosen_is_not_chosen_by_another_before_its_server_listens():
    taken = SandboxState().port("etcd")
    others = map(str, range(19_990, 20_000))

    chosen = subprocess.check_output([sys.executable, "-c", CHOOSES_BETWEEN, str(taken), *others], timeout=30)

    assert int(chosen) != taken
