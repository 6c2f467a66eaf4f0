"""The values of `hwp run`'s arguments, checked before the cluster is asked."""

import click

from hwprofiles.cli.options import quantity
from hwprofiles.engine.launch.job import ClaimMount
from hwprofiles.engine.launch.spec import LONGEST_NAME
from hwprofiles.model import syntax
from hwprofiles.model.images import is_image_reference
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.text import quoted


class CommandAfterDashes(click.Command):
    """Passes what follows `--` on as `command`. Without the dashes, a script's own `-n` would be taken for ours."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for word in args:
            if any("\ud800" <= character <= "\udfff" for character in word):
                ctx.fail(f"{quoted(word)} is not UTF-8, and Kubernetes takes nothing else.")
        end = args.index("--") if "--" in args else len(args)
        try:
            stray = super().parse_args(ctx, args[:end])
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.format_message()} The command and its flags go after --.", ctx) from error
        if stray and not ctx.resilient_parsing:
            ctx.fail(f"Put -- before the command: hwp run NAME --image IMAGE -- {quoted(stray[0])} …")
        ctx.params["command"] = tuple(args[end + 1 :])
        return []

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def job_name(name: str) -> str:
    if not (syntax.is_namespace_name(name) and name[0].isalpha() and len(name) <= LONGEST_NAME):
        raise click.BadParameter(
            f"{quoted(name)} cannot be part of a host name. Use up to {LONGEST_NAME} lowercase letters, digits and "
            "'-', with a letter first and no '-' last."
        )
    return name


def image(text: str) -> str:
    if not is_image_reference(text):
        raise click.BadParameter(f"{quoted(text)} is no image reference. Write it like example.com/team/train:1.2.")
    return text


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise click.BadParameter(f"{quoted(name + equals)} needs a name and a value, as in EPOCHS=3.")
    return name, value


def mounts(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[ClaimMount, ...]:
    taken, found = {"/", "/dev/shm"}, []
    for text in texts:
        claim, _, path = text.partition(":")
        if not (syntax.is_object_name(claim) and path.startswith("/")) or ":" in path:
            raise click.BadParameter(
                f"{quoted(text)} is not a PersistentVolumeClaim and an absolute path, as in datasets:/data."
            )
        if (path := path.rstrip("/") or "/") in taken:
            raise click.BadParameter(f"Something else is mounted at {quoted(path)}. Choose another path.")
        taken.add(path)
        found.append(ClaimMount(claim, path))
    return tuple(found)


def cpus(text: str) -> Quantity:
    if (amount := quantity(text)).nanos <= 0:
        raise click.BadParameter(f"{quoted(text)} is not above zero. Write a number of cores, such as 8 or 500m.")
    return amount
