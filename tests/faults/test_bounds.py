"""A review that is too large or too deep is refused before it is decoded."""

import json
import re
import tracemalloc
from contextlib import closing
from http import HTTPStatus
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwprofiles.admission.review import DEEPEST_REVIEW, LARGEST_REVIEW, is_too_deep
from tests.support.tls import connect_to_admission

AWKWARD_TEXT = st.text('"\\[]{}é,', max_size=8)
VALUES = st.recursive(
    AWKWARD_TEXT | st.none(), lambda inner: st.lists(inner) | st.dictionaries(AWKWARD_TEXT, inner), max_leaves=12
)


def depth_of(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


def nested(levels, inner=b"1"):
    return b"[" * levels + inner + b"]" * levels


def peak_memory(cluster):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{cluster.pid('admission')}/status").read_text())[1]) * 1024


@given(VALUES)
def test_depth_is_counted_exactly_whatever_the_strings_hold(value):
    text, room = json.dumps(value, ensure_ascii=False).encode(), DEEPEST_REVIEW - depth_of(value)

    assert (is_too_deep(nested(room, text)), is_too_deep(nested(room + 1, text))) == (False, True)


def test_brackets_in_a_very_long_string_are_no_depth():
    long_string = json.dumps("[" * 200_000).encode()

    assert not is_too_deep(nested(DEEPEST_REVIEW, long_string))
    assert is_too_deep(nested(DEEPEST_REVIEW, long_string + b",[]"))


@pytest.mark.parametrize("unit", [b"[", b'"["', b'\\"'])
def test_counting_takes_a_few_times_the_review_s_size_at_most(unit):
    body = unit * (2**20 // len(unit))

    tracemalloc.start()
    is_too_deep(body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 6 * len(body)


def test_a_deep_object_is_refused_in_words_that_reach_its_author(cluster):
    review = b'{"kind":"AdmissionReview","request":{"uid":"1-a","object":%s}}' % nested(100_000)

    with closing(connect_to_admission(cluster)) as connection:
        connection.request("POST", "/mutate", review)
        response = json.load(connection.getresponse())["response"]

    assert (response["uid"], response["allowed"]) == ("1-a", False)
    assert f"more than {DEEPEST_REVIEW} levels" in response["status"]["message"]


def test_a_review_declared_too_large_is_refused_before_its_first_byte(cluster):
    with closing(connect_to_admission(cluster)) as connection:
        connection.request("POST", "/mutate", headers={"Content-Length": str(LARGEST_REVIEW + 1)})

        assert connection.getresponse().status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE


def test_a_review_of_undeclared_size_is_not_kept_past_the_limit(cluster):
    before, mebibyte = peak_memory(cluster), b" " * 2**20

    with closing(connect_to_admission(cluster)) as connection:
        connection.request("POST", "/mutate", (mebibyte for _ in range(8 * LARGEST_REVIEW // len(mebibyte))))
        status = connection.getresponse().status

    assert status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    assert peak_memory(cluster) - before < 4 * LARGEST_REVIEW
