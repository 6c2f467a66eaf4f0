from hwprofiles.model import syntax
from hwprofiles.model.profile import profile_label

CUT_AFTER_A_DOT = f"{'a' * 53}.{'b' * 20}"


def test_a_shortened_name_is_a_valid_name_wherever_it_is_cut():
    names = [syntax.shortened(CUT_AFTER_A_DOT, longest) for longest in range(10, 80)]

    assert [name for name in names if not syntax.is_object_name(name)] == []
    assert [name for longest, name in enumerate(names, 10) if len(name) > longest] == []
    assert names[-1] == CUT_AFTER_A_DOT


def test_a_long_profile_name_keeps_the_label_that_stored_pods_have():
    assert profile_label(CUT_AFTER_A_DOT) == f"{'a' * 53}.-faf921a0"
