"""`make samples`: stores what this version promises, in a folder of its own. Earlier versions' folders never change."""

import contextlib
import json
import shlex
import shutil
import tempfile
from pathlib import Path

from hwprofiles import __version__
from hwprofiles.manifests import reader
from hwprofiles.sandbox import lifecycle
from hwprofiles.sandbox.folder import Folder
from hwprofiles.sandbox.installation import CHART
from tests.compatibility import promises
from tests.support.cluster import Cluster
from tests.support.commands import run_hwp
from tests.support.waiting import eventually

HERE = Path(__file__).parent
SAMPLES = HERE / "samples"
CLUSTER = "--from cluster.yaml -n vision -o json"
SHARING = "--from cluster.yaml --from sharing.yaml -n speech -o json"
USAGE = "--from ../0.2.0/usage.json --since 2026-03-01 --until 2026-04-01 -o json"
QUOTAS = "--from cluster.yaml --from quotas.yaml -n course -o json"
DETAILED_USAGE = "--from ../0.3.0/usage.json --since 2026-05-01 --until 2026-05-01 -o json"
ADMISSIONS = {
    "admitted": f"render -f workloads.yaml {CLUSTER}",
    "sharing-admitted": f"render -f sharing-workloads.yaml {SHARING}",
}
CALLS = (
    *ADMISSIONS.values(),
    f"list {CLUSTER}",
    f"describe sample-gpu {CLUSTER}",
    f"export {CLUSTER}",
    f"images list {CLUSTER}",
    f"fit {CLUSTER}",
    f"why pod/waiting {CLUSTER}",
    f"workloads --from admitted.json {CLUSTER}",
    f"diff -f changed-profile.yaml --from admitted.json {CLUSTER}",
    f"gpu-cluster list {CLUSTER}",
    f"gpu-cluster get sample-cluster {CLUSTER}",
    "quota get vision --from cluster.yaml -o json",
    "fabric list --from cluster.yaml -o json",
    f"doctor {CLUSTER}",
    "discover --from cluster.yaml -o json",
    "migrate --from older-profile.yaml -o json",
    "lint faulty-profile.yaml -o json",
    f"list {SHARING}",
    f"list --gpu-memory 160Gi {SHARING}",
    f"describe sample-shared {SHARING}",
    f"describe sample-claim {SHARING}",
    f"export --all {SHARING.replace('-n speech ', '')}",
    f"export --for jupyterhub {SHARING}",
    f"fit {SHARING}",
    f"fit sample-shared --gpus 2 --pods 2 {SHARING}",
    f"fit -f sharing-workloads.yaml {SHARING}",
    f"workloads --suggest --from sharing-admitted.json {SHARING}",
    f"quota get {SHARING}",
    f"doctor {SHARING}",
    f"usage {USAGE}",
    f"usage --by project --by profile --by person --by model --by day {USAGE}",
    f"quota get {QUOTAS}",
    f"queue list {QUOTAS}",
    f"why pod/train-0 {QUOTAS}",
    f"describe sample-lent {QUOTAS}",
    f"export --all {QUOTAS.replace('-n course ', '')}",
    f"usage --by project --by label:cost-centre {DETAILED_USAGE}",
    f"usage --demand {DETAILED_USAGE}",
)
RUN = "run train --image example --profile sample-gpu --gpus 2 --nodes 2 --env A=b --dry-run -o json -- python train.py"


def answer_to(call, folder):
    with contextlib.chdir(folder):
        result = run_hwp(*shlex.split(call))
    assert result.stdout, f"hwp {call}: {result.stderr}"
    return {"status": result.returncode, "output": json.loads(result.stdout)}


def answer_in(cluster, call, folder):
    """For a command that reads no files. It gets a project with the samples' first profile."""
    project = cluster.make_project()
    profile = next(each.body for each in reader.read([str(folder / "cluster.yaml")]) if each.kind == "HardwareProfile")
    cluster.create(profile | {"metadata": profile["metadata"] | {"namespace": project}})
    command, *arguments = shlex.split(call)
    printed = eventually(lambda: cluster.hwp(command, "-n", project, *arguments, check=True)).stdout
    return json.loads(printed.replace(project, "vision"))


def take(folder):
    for stale in set(folder.glob("*")) - {folder / "usage.json"}:  # That one is written by hand when its format grows.
        stale.unlink()
    shutil.copytree(HERE / "inputs", folder, dirs_exist_ok=True)
    shutil.copy(CHART / "values.yaml", folder)
    _store(folder / "command-line.json", promises.command_line())
    _store(folder / "definitions.json", promises.definitions())
    _store(folder / "codes.json", promises.codes())
    _store(folder / "names.json", promises.stored_names())
    for name, call in ADMISSIONS.items():
        _store(folder / f"{name}.json", answer_to(call, folder)["output"])
    _store(folder / "outputs.json", {call: answer_to(call, folder) for call in CALLS})
    _take_sandbox(folder)


def _take_sandbox(folder):
    with tempfile.TemporaryDirectory() as temporary:
        sandbox = Folder(Path(temporary))
        try:
            lifecycle.up(sandbox, lifecycle.SandboxOptions(chart_values=("logLevel=info",)), print)
            shutil.copy(sandbox.record_file, folder)
            # How a later `down` finds what an earlier `up` started. The command holds this machine's paths.
            started = json.loads((sandbox.run / "admission.json").read_text())
            started["process"] |= {"command": ["hwp"], "environment": {"KUBECONFIG": "kubeconfig"}}
            _store(folder / "sandbox-process.json", started | {"pid": 1, "identity": "sample"})
            with contextlib.closing(Cluster(sandbox)) as cluster:
                _store(folder / "cluster-outputs.json", {RUN: answer_in(cluster, RUN, folder)})
        finally:
            lifecycle.down(sandbox)


def _store(path, content):
    path.write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    take(SAMPLES / __version__)
