"""The search of a large menu skips profiles that are alike. It must find what trying every profile finds."""

from random import Random

from msgspec.structs import replace

from hwprofiles.engine.admission.suitable import is_suitable, suitable_profiles
from hwprofiles.engine.profiles import menu
from hwprofiles.engine.profiles.menu_search import Check, by_name, search
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.engine.workloads.templates import Workload
from hwprofiles.model import names
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.profile import Profile
from tests.engine.admission.test_suitable import among
from tests.support.dra import snapshot_of
from tests.support.objects import kueue, node, settings, taint
from tests.support.profiles import GPU, identifiers, profile
from tests.support.sharing import model_profile, namespace
from tests.support.workloads import deployment, job, notebook

HOST = "kubernetes.io/hostname"
KEPT = {"key": "kept", "operator": "Exists", "effect": "NoSchedule"}
ANNOTATIONS = [
    {names.PROJECTS: "team"},
    {names.PROJECTS: "other"},
    {names.PROJECT_SELECTOR: "tier=gold"},
    {names.DISABLED: "true"},
    {names.VISIBILITY: '["workbench"]'},
    {names.MAX_RUNTIME: "1h"},
    {names.DEFAULT_QUOTA: "gpus=1"},
    {names.MAX_PER_ACCELERATOR: "memory=8Gi"},
]


def random_profile(chance, number):
    ranges = {
        "cpu": (1, chance.choice([1, 2]), chance.choice([2, 8])),
        "memory": ("1Gi", "4Gi", chance.choice(["8Gi", "64Gi"])),
    }
    ranges |= chance.choice([{}, {GPU: (1, 1, 2)}, {GPU: (1, 1, 8)}, {GPU: (0, 0, 8)}, {"amd.com/gpu": (1, 1, 8)}])
    placement = {"nodeSelector": chance.choice([{}, {"accelerator": "a"}, {"accelerator": "b"}])}
    placement["tolerations"] = chance.choice([[], [KEPT]])
    where = {"queue": chance.choice(["default", "missing"])} if chance.random() < 0.15 else {"node": placement}
    body = profile(
        f"p{number}", identifiers(**ranges), namespace=chance.choice(["kube-public"] * 3 + ["team"]), **where
    )
    body["metadata"]["annotations"] = {k: v for each in ANNOTATIONS if chance.random() < 0.1 for k, v in each.items()}
    return body


def random_workload(chance):
    limits = {"cpu": chance.choice([1, 4]), "memory": chance.choice(["6Gi", "20Gi"]), GPU: chance.choice([1, 2, 4])}
    fields = [
        ("nodeSelector", chance.choice([{"accelerator": "a"}, {"accelerator": "b"}, {HOST: "n"}])),
        ("affinity", among(chance.choice("ab"))),
        ("tolerations", [KEPT]),
        ("activeDeadlineSeconds", 7200),
    ]
    resources = {"limits": {name: amount for name, amount in limits.items() if chance.random() < 0.6}}
    spec = {name: value for name, value in fields if chance.random() < 0.25}
    return chance.choice([deployment, job, notebook])(resources=resources, **spec)


def test_the_search_finds_the_profiles_that_suit_when_each_is_tried_in_the_menus_order():
    sizes = set()
    for seed in range(6):
        chance = Random(seed)
        snapshot = snapshot_of(
            *(random_profile(chance, number) for number in range(60)),
            settings(reservedTaints=["kept"], profileOrder=["p31", "p7"]),
            node("n", labels={HOST: "n", "accelerator": "a"}, taints=[taint("kept")]),
            kueue("LocalQueue", "default", "team"),
            namespace("team"),
            namespace("other", {"tier": "gold"}),
        )
        for _ in range(30):
            manifest, project = random_workload(chance), chance.choice(["team", "other"])
            workload = Workload(manifest, kind_of(manifest, snapshot))
            offered = menu.offered_to(project, None, snapshot)
            expected = [each for each in offered if is_suitable(each, workload, project, snapshot, any_hardware=False)]

            assert list(suitable_profiles(workload, project, snapshot)) == expected, seed
            sizes.add(len(expected))

    assert min(sizes) == 0
    assert max(sizes) > 10


def test_a_check_runs_once_for_profiles_that_are_alike_and_not_again_for_the_same_question():
    snapshot = snapshot_of(*(model_profile(f"p{number}", f"1:1:{1 + number % 2}") for number in range(50)))
    asked = []

    def most(each):
        return each.range_of(GPU).maximum.units

    check = Check(lambda each: asked.append(each.name) or most(each) == 2, most, question="two GPUs")

    assert [len(list(search("team", [check], snapshot))) for _ in range(2)] == [25, 25]
    assert asked == ["p0", "p1", "p1"]


def test_a_label_that_is_gone_during_a_search_leaves_no_trace_in_later_ones():
    snapshot = snapshot_of(model_profile("gold", project_selector="tier=gold"), namespace("team", {"tier": "gold"}))
    labelled, begun = snapshot.get(Namespace, "team"), search("team", [], snapshot)

    snapshot.collections[Namespace].put(Namespace(name="team"))
    list(begun)
    snapshot.collections[Namespace].put(labelled)

    assert [each.name for each in search("team", [], snapshot)] == ["gold"]


def test_a_search_sees_a_change_of_a_profile_or_of_the_projects_labels():
    snapshot = snapshot_of(model_profile("gold", project_selector="tier=gold"), namespace("team"))

    def found():
        return [each.name for each in search("team", [Check(bool, by_name)], snapshot)]

    before = found()
    snapshot.collections[Namespace].put(Namespace(name="team", labels={"tier": "gold"}))
    labelled = found()
    snapshot.collections[Profile].put(replace(snapshot.all(Profile)[0], name="new"))

    assert (before, labelled, found()) == ([], ["gold"], ["gold", "new"])
