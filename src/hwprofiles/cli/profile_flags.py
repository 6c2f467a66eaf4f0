"""The flags that describe a profile, shared by create, update and duplicate."""

import re
from typing import Any

import click

from hwprofiles.cli.options import Decorator, bundled, repeatable
from hwprofiles.engine.profiles.edit import ProfileEdit, RangeEdit
from hwprofiles.model.profile import ACCELERATOR, PURPOSES
from hwprofiles.model.profile_annotations import READERS
from hwprofiles.model.taints import Toleration
from hwprofiles.model.text import quoted

_RANGE = "MIN:DEFAULT:MAX"
_SHARES = "NAME=AMOUNT,..."
_TOLERATION = re.compile(r"(?P<key>[^=:]+)(?:=(?P<value>[^:]*))?(?::(?P<effect>[^:]*)(?::(?P<seconds>[0-9]{1,18}))?)?")


def _text(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):  # How Python holds an argument's bytes that it cannot decode.
        raise click.BadParameter("It is not UTF-8. Check the terminal's encoding.")
    return text


def _toleration(text: str) -> Toleration:
    match = _TOLERATION.fullmatch(text)
    if match is None:
        advice = "Write it as kubectl writes a taint, such as nvidia.com/gpu:NoSchedule or team=vision:NoSchedule."
        raise click.BadParameter(f"{quoted(text)} is no toleration. {advice}")
    operator = "Exists" if match["value"] is None else "Equal"
    seconds = int(match["seconds"]) if match["seconds"] else None
    return Toleration(match["key"], operator, match["value"] or "", match["effect"] or "", seconds)


replaced_by_option = click.option("--replaced-by", metavar="PROFILE", help="The successor, as NAME or NAMESPACE/NAME.")
_FLAGS = [
    click.option("--display-name", type=_text, metavar="TEXT", help="The name that people see."),
    click.option("--description", type=_text, metavar="TEXT", help="When to pick this profile."),
    click.option("--cpu", metavar=_RANGE, help="Such as 4:8:32. 4:8: has no maximum, and 8 is exactly 8."),
    click.option("--memory", metavar=_RANGE, help="Such as 16Gi:32Gi:128Gi."),
    repeatable("--accelerator", metavar=f"NAME={_RANGE}", help="Such as nvidia.com/gpu=1:1:8."),
    repeatable("--resource", metavar=f"NAME={_RANGE}", help="Any other, such as ephemeral-storage=1Gi:10Gi:100Gi."),
    repeatable("--default-limit", metavar="NAME=AMOUNT", help="A cpu or memory limit above the default request."),
    click.option("--default-per-accelerator", metavar=_SHARES, help="Defaults that follow the pod's accelerators."),
    click.option("--max-per-accelerator", metavar=_SHARES, help="Maximums that do, such as cpu=23,memory=240Gi."),
    click.option("--accelerator-memory", metavar="AMOUNT", help="Of one accelerator, where the nodes do not tell."),
    click.option(
        "--resource-claim-template",
        "claim_template",
        type=_text,
        metavar="NAME",
        help="Gives each pod a claim from it. '' removes it.",
    ),
    repeatable("--node-selector", metavar="KEY=VALUE", help="A label that nodes must have."),
    repeatable(
        "--toleration",
        "tolerations",
        type=_toleration,
        metavar="KEY[=VALUE][:EFFECT[:SECONDS]]",
        help="A taint to tolerate; without =, of any value.",
    ),
    click.option(
        "--queue", type=_text, metavar="NAME", help="A Kueue LocalQueue, in place of selectors and tolerations."
    ),
    click.option(
        "--priority", "priority_class", type=_text, metavar="NAME", help="A Kueue WorkloadPriorityClass, with --queue."
    ),
    repeatable("--visibility", metavar="workbench|model-serving|all", help="What the profile is offered for."),
    click.option("--projects", metavar="NAME,PREFIX*", help="The only projects that may use it. '' allows all again."),
    click.option("--project-selector", metavar="SELECTOR", help="Projects that may use it, by their labels."),
    click.option(
        "--default-quota", metavar="gpus=N,per-person=N", help="For each project that has no quota of its own."
    ),
    click.option("--flavor", metavar="NAME", help="The ResourceFlavor of a profile that `hwp queue enable` lends."),
    click.option("--pod-priority-class", metavar="NAME", help="The PriorityClass of its pods."),
    click.option("--hourly-price", metavar="AMOUNT", help="For each accelerator, or for each pod if it has none."),
    click.option("--stop-workbenches-after", metavar="DURATION", help="Such as 12h."),
    click.option("--stop-idle-workbenches-after", metavar="DURATION", help="Once all their GPUs were idle so long."),
    click.option("--max-runtime", metavar="DURATION", help="How long each pod of a job may run, such as 48h."),
    replaced_by_option,
    click.option("--disabled/--enabled", default=None, help="Whether new workloads are kept from using it."),
]
_REMOVING_FLAGS = [
    repeatable("--remove-resource", "remove_resources", metavar="NAME", help="Take this resource or accelerator out."),
    repeatable("--remove-node-selector", "remove_selectors", metavar="KEY", help="Take this selector out."),
    repeatable(
        "--remove-toleration", "remove_tolerations", metavar="KEY", help="Take the tolerations of this key out."
    ),
    click.option("--clear-placement", is_flag=True, help="Take the queue, selectors and tolerations out first."),
]


def edit_options(*, removing: bool) -> Decorator:
    return bundled("edit", _edit_of, *_FLAGS, *(_REMOVING_FLAGS if removing else ()))


def _edit_of(**flags: Any) -> ProfileEdit:
    """The flags that need no more reading have the names of its fields."""
    standard = {name: flags.pop(name) for name in ("cpu", "memory")}
    ranges = [_range(f"--{name}", name, text) for name, text in standard.items() if text is not None]
    for flag, kind in (("accelerator", ACCELERATOR), ("resource", "")):
        named = _pairs(f"--{flag}", flags.pop(flag), "nvidia.com/gpu=1:1:8")
        ranges += [_range(f"--{flag}", name, text, kind) for name, text in named.items()]
    return ProfileEdit(
        visibility=_visibility(flags.pop("visibility")),
        annotations={key: text for key, (field, _) in READERS.items() if (text := flags.pop(field)) is not None},
        ranges=tuple(ranges),
        default_limits=_pairs("--default-limit", flags.pop("default_limit"), "cpu=16"),
        node_selector=_pairs("--node-selector", flags.pop("node_selector"), "accelerator=nvidia-a100"),
        **flags,
    )


def _range(flag: str, resource: str, text: str, resource_type: str = "") -> RangeEdit:
    parts = [part.strip() for part in text.split(":")]
    minimum, default, maximum = parts if len(parts) == 3 else parts[:1] * 3
    if len(parts) not in (1, 3) or not minimum or not default:
        advice = f"Write {_RANGE} (1:2:8), leave the maximum out (1:2:), or give one exact amount (2)."
        raise click.BadParameter(f"{quoted(text)} is no range. {advice}", param_hint=flag)
    return RangeEdit(resource, minimum, default, maximum, resource_type)


def _pairs(flag: str, texts: tuple[str, ...], example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{quoted(text)} needs a name and an =, as in {example}.", param_hint=flag)
        if pairs.setdefault(key, value) != value:
            raise click.BadParameter(f"{quoted(key)} is given twice. Keep one.", param_hint=flag)
    return pairs


def _visibility(texts: tuple[str, ...]) -> tuple[str, ...] | None:
    words = [word.strip() for text in texts for word in text.split(",")]
    for word in words:
        if word not in (*PURPOSES, "all"):
            raise click.BadParameter(f"{quoted(word)} is not {', '.join(PURPOSES)} or all.", param_hint="--visibility")
    if not words:
        return None
    return () if "all" in words else tuple(words)
