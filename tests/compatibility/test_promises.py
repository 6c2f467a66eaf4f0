"""This version still accepts what every earlier one stored. When a test here fails, mend the code, not the sample."""

import json
import shutil

import pytest
import yaml

from hwprofiles import __version__
from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.request import Request
from hwprofiles.model import names
from hwprofiles.model.objects import clone, dig
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.sandbox import processes
from hwprofiles.sandbox.folder import Folder
from tests.compatibility import promises
from tests.compatibility.take_samples import SAMPLES, answer_in, answer_to
from tests.support.chart import helm_template

RETIRED_CODES = {"priority-class-shared"}
"""With `without_proposed_quotas`, all that a deliberate break has outdated. CHANGELOG.md has the upgrade steps."""


def without_proposed_quotas(output):
    """`hwp doctor` no longer proposes a plain ResourceQuota on GPUs."""
    if isinstance(output, dict):
        kept = {key: without_proposed_quotas(value) for key, value in output.items()}
        if "mend" in kept:
            kept["manifests"] = [each for each in kept["manifests"] if each["kind"] != "ResourceQuota"]
        return kept
    return list(map(without_proposed_quotas, output)) if isinstance(output, list) else output


@pytest.fixture(params=sorted(path.parent.name for path in SAMPLES.glob("*/command-line.json")))
def samples(request):
    return SAMPLES / request.param


def stored(samples, name):
    return json.loads((samples / f"{name}.json").read_text())


def stored_since_later(samples, name):
    """For what the first version did not store."""
    return {} if samples.name == "0.1.0" else stored(samples, name)


def workloads(samples):
    """Each as its user wrote it, and as that version admitted it."""
    written = (
        each for path in sorted(samples.glob("*workloads.yaml")) for each in yaml.safe_load_all(path.read_text())
    )
    admitted = [
        *stored_since_later(samples, "sharing-admitted").get("items", ()),
        *stored(samples, "admitted")["items"],
    ]
    return list(zip(written, admitted, strict=True))


def test_this_version_has_its_samples():
    assert (SAMPLES / __version__ / "command-line.json").exists(), "Run `make samples`."


def test_every_command_and_flag_still_means_the_same(samples):
    assert list(promises.broken_parts(stored(samples, "command-line"), promises.command_line())) == []


def test_every_object_that_was_valid_still_is(samples):
    assert list(promises.broken_parts(stored(samples, "definitions"), promises.definitions())) == []


def test_every_code_still_exists(samples):
    assert set(stored(samples, "codes")) - set(promises.codes()) <= RETIRED_CODES


def test_every_route_annotation_label_and_field_of_the_record_still_exists(samples):
    today = promises.stored_names()

    assert [
        each for sort, all_ in stored_since_later(samples, "names").items() for each in all_ if each not in today[sort]
    ] == []


def test_every_output_that_needs_a_cluster_still_says_what_it_said(samples, cluster):
    outputs = stored_since_later(samples, "cluster-outputs")

    assert [call for call in outputs if not promises.holds(outputs[call], answer_in(cluster, call, samples))] == []


def test_every_json_output_still_says_what_it_said(samples):
    outputs = without_proposed_quotas(stored(samples, "outputs"))

    assert [call for call in outputs if not promises.holds(outputs[call], answer_to(call, samples))] == []


def test_an_earlier_record_keeps_a_workload_as_admitted_although_its_profile_is_gone(samples):
    for written, admitted in workloads(samples):
        decision = admit(Request(written, written["metadata"]["namespace"], old=admitted), Snapshot({}))

        assert (decision.allowed, decision.manifest["spec"]) == (True, admitted["spec"])
        # Any other text would be a change of the object, and raise a Deployment's generation.
        records = (dig(each, "metadata", "annotations", names.RECORD) for each in (decision.manifest, admitted))
        assert len(set(records)) == 1


def test_what_an_earlier_version_admitted_is_not_called_outdated(samples, hwp):
    paths = (samples / "cluster.yaml", *samples.glob("sharing.yaml"), *samples.glob("*admitted.json"))
    files = (f"--from={path}" for path in paths)

    listed = json.loads(hwp("workloads", "-A", *files, "-o", "json").stdout)["workloads"]

    assert [each["state"] for each in listed if each["state"] != "no-profile"] == ["current"] * len(workloads(samples))


def test_an_earlier_record_says_what_to_revert(samples):
    for written, admitted in workloads(samples):
        if names.PROFILE_NAME not in written["metadata"].get("annotations", {}):
            continue  # A default binding outlasts the annotation.
        unbound = clone(admitted)
        del unbound["metadata"]["annotations"][names.PROFILE_NAME]

        left = admit(Request(unbound, written["metadata"]["namespace"], old=admitted), Snapshot({})).manifest

        assert promises.holds(written["spec"], left["spec"])
        assert left["metadata"].get("labels") == written["metadata"].get("labels")
        assert [word for word in ("nvidia", "hwprofiles.dev", '"2"', "one-gpu") if word in json.dumps(left)] == []


def test_the_chart_still_takes_the_values(samples):
    assert helm_template(files=[samples / "values.yaml"]).returncode == 0


def test_an_earlier_sandbox_s_folder_is_understood(samples, tmp_path, hwp):
    folder, record = Folder(tmp_path), stored(samples, "sandbox")
    folder.run.mkdir()
    shutil.copy(samples / "sandbox.json", folder.record_file)
    shutil.copy(samples / "sandbox-process.json", folder.run / "admission.json")

    status = json.loads(hwp("sandbox", "status", "--dir", tmp_path, "-o", "json").stdout)
    folder.save(folder.load())

    stopped = [{"name": name, "state": "stopped", "pid": None} for name in record["processes"]]
    assert promises.holds({"ready": False, "kubernetes": record["choices"]["kubernetes"], "processes": stopped}, status)
    assert promises.holds(record, json.loads(folder.record_file.read_text()))
    assert (
        processes.recorded(folder, "admission").ready_url == stored(samples, "sandbox-process")["process"]["readyUrl"]
    )
