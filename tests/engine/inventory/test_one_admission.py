"""A workload that admission would reproduce is not admitted a second time, and that changes no answer."""

from dataclasses import replace
from unittest.mock import patch

from hypothesis import assume, given
from hypothesis import strategies as st

from hwprofiles.engine.admission.admit import admit
from hwprofiles.engine.admission.request import Request
from hwprofiles.engine.inventory import assessment
from hwprofiles.engine.inventory.assessment import BindingState, assess
from hwprofiles.engine.workloads.owner_tree import owner_trees
from tests.engine.admission.deciding import world
from tests.support.generated import forms, profiles, workloads
from tests.support.profiles import NAME, identifier, profile
from tests.support.workloads import annotate, deployment

worlds = st.builds(world, profiles("a"))


def stored_tree(manifest, snapshot):
    decision = admit(Request(manifest, manifest["metadata"]["namespace"], user="ada"), snapshot)
    return owner_trees([decision.manifest], (), snapshot)[0] if decision.allowed else None


@given(workloads(forms()), worlds, st.none() | worlds)
def test_the_answer_is_that_of_a_real_refresh(manifest, snapshot, later):
    tree = stored_tree(annotate(manifest, {NAME: "a"}), snapshot)
    assume(tree)

    quick = assess(tree, later or snapshot)
    with patch.object(assessment, "_is_reproduced", return_value=False):
        thorough = assess(tree, later or snapshot)

    assert replace(quick, refreshed=None) == replace(thorough, refreshed=None)


def test_a_current_workload_is_admitted_once():
    snapshot = world(profile("small", [identifier()]))
    tree = stored_tree(deployment("small"), snapshot)

    with patch.object(assessment, "admit", wraps=admit) as counted:
        state = assess(tree, snapshot).state

    assert (state, counted.call_count) == (BindingState.CURRENT, 1)
