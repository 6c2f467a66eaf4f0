"""Bad input gets a clear answer, and the server keeps serving."""

import json

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwprofiles.model.objects import json_patch
from tests.admission.reviews import post, review_of
from tests.support.workloads import notebook, pod, put


@pytest.fixture
def server(module_team):
    cluster = module_team.cluster
    pid = cluster.pid("admission")
    yield cluster
    assert module_team.try_out(pod("gpu"))["metadata"]["labels"]["hwprofiles.dev/profile"] == "gpu"
    assert cluster.pid("admission") == pid


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff\xfe", b'{"request": null}', b'{"request": {"uid": 1}}', review_of(pod(), object="text")],
    ids=range(7),
)
def test_a_malformed_review_is_a_bad_request_that_says_why(server, body):
    status, text = post(server, body)

    assert status == 400
    assert text.startswith("This is not an admission.k8s.io/v1 AdmissionReview")


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/mutate", 405), ("POST", "/other", 404)])
def test_another_route_is_told_the_right_ones(server, method, path, status):
    assert post(server, b"{}", path, method) == (status, "POST an AdmissionReview to /mutate or /validate.\n")


@pytest.mark.parametrize("path", ["/mutate", "/validate"])
@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (pod("gpu") | {"kind": "Teapot"}, 'the kind "Teapot" is no workload that hwprofiles knows'),
        (pod("gpu", namespace=""), "names no namespace"),
        (put(notebook("gpu"), "spec.template", 7), "spec.template must be a map"),
        (put(pod("gpu"), "metadata.annotations", []), "metadata.annotations must be a map"),
    ],
)
def test_a_workload_that_makes_no_sense_is_refused_with_the_cause(server, path, manifest, cause):
    status, text = post(server, review_of(manifest), path)

    response = json.loads(text)["response"]
    assert (status, response["uid"], response["allowed"]) == (200, "1", False)
    assert cause in response["status"]["message"]


def test_a_deletion_is_allowed_with_no_patch(server):
    review = review_of(pod("missing"), operation="DELETE", object=None, oldObject=pod("missing"))

    assert json.loads(post(server, review)[1])["response"] == {"uid": "1", "allowed": True}


keys = st.sampled_from(["a", "b/c", "~0", ""])
values = st.recursive(
    st.integers(0, 2) | st.none(), lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner)
)


@given(st.dictionaries(keys, values), st.dictionaries(keys, values))
def test_the_patch_turns_the_one_object_into_the_other(before, after):
    assert jsonpatch.apply_patch(before, json_patch(before, after)) == after
