"""kubectl's flags, and the `Target` that they describe: a cluster, or files in its place."""

import functools
import gc
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches
from typing import Any

import click
from msgspec.structs import replace

from hwprofiles.cli import output
from hwprofiles.engine.lint.objects import folded, lint_alone, resembles_profile_kind
from hwprofiles.kube.client import Client
from hwprofiles.kube.errors import ConfigError
from hwprofiles.kube.kubeconfig import Connection, find_connection
from hwprofiles.manifests import kustomize, reader
from hwprofiles.manifests.reader import Document
from hwprofiles.model.amounts import MI
from hwprofiles.model.api import HARDWARE_PROFILE, NODE, POD, RESOURCE_QUOTA, SETTINGS, ApiKind
from hwprofiles.model.finding import errors_in
from hwprofiles.model.names import MAX_RUNTIME
from hwprofiles.model.profile_annotations import READERS
from hwprofiles.model.profile_quota import PROFILE_QUOTA
from hwprofiles.model.quantity import Quantity, QuantityError
from hwprofiles.model.quota import LimitRange
from hwprofiles.model.settings import Settings
from hwprofiles.model.snapshot import Availability, Snapshot
from hwprofiles.model.text import counted, quoted
from hwprofiles.model.usage import USAGE_RECORD
from hwprofiles.operations import snapshot
from hwprofiles.operations.models import Models
from hwprofiles.operations.snapshot import Files, Source, absence_of, reporting

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


@dataclass
class Target:
    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    namespace: str | None = None
    """Only what -n said. `project` falls back on the context."""
    all_namespaces: bool = False
    sources: tuple[str, ...] = ()
    kustomizations: tuple[str, ...] = ()

    @property
    def is_offline(self) -> bool:
        return bool(self.sources or self.kustomizations)

    @property
    def is_everywhere(self) -> bool:
        """-A, or files without -n."""
        return self.all_namespaces or (self.is_offline and not self.namespace)

    @property
    def projects(self) -> Sequence[str]:
        """Empty for all."""
        return () if self.is_everywhere else (self.project,)

    @property
    def where(self) -> str:
        if self.is_offline:
            return "in these files"
        return "in any project" if self.all_namespaces else f"in project {quoted(self.project)}"

    @property
    def source(self) -> Source:
        return Files(self.documents, self.namespace) if self.is_offline else self.client

    @property
    def connection(self) -> Connection:
        if self.as_groups and not self.as_user:
            raise click.UsageError("--as-group needs a user. Add --as.")
        found = find_connection(self.kubeconfig, self.context)
        return (
            replace(found, impersonate_user=self.as_user, impersonate_groups=self.as_groups) if self.as_user else found
        )

    @functools.cached_property
    def warn_once(self) -> Callable[[str], None]:
        """Shows each warning once, however many requests draw it."""
        return functools.cache(output.warn)

    @functools.cached_property
    def client(self) -> Client:
        client = Client(self.connection).reporting_warnings(self.warn_once).remembering_discovery()
        click.get_current_context().call_on_close(client.close)
        # Kubernetes answers for a mistyped namespace as for an empty one.
        if self.namespace and (absence := absence_of(client, self.namespace)):
            output.warn(absence)
        return client

    @property
    def project(self) -> str:
        return self.namespace or ("default" if self.is_offline else self.client.connection.namespace)

    @functools.cached_property
    def user(self) -> str:
        """Empty for files."""
        return "" if self.is_offline else self.client.username()

    @functools.cached_property
    def documents(self) -> list[Document]:
        """What --from and -k name. Kept, because standard input can be read only once."""
        with output.progress() as report, without_gc():
            in_files = list(reporting(reader.read(self.sources), "Reading objects", report))
        built = (reader.read_text(*kustomize.build(folder)) for folder in self.kustomizations)
        return list(itertools.chain(in_files, *built))

    def snapshot(
        self, models: Models, projects: Sequence[str] | None = None, *, also_used: Sequence[ApiKind] = ()
    ) -> Snapshot:
        """These kinds, and always Settings. On a cluster: of the given projects, else of `project`, or all with -A.

        `also_used` are more kinds that the command takes from files, so that a typo in them gets its warning.
        """
        if self.is_offline:
            _warn_of_faults(self.documents, self.warn_once)
            _warn_of_mistyped_kinds(self.documents, {*_DECIDING_KINDS, *also_used}, self.warn_once)
            with output.progress() as report, without_gc():
                documents = reporting(self.documents, "Decoding objects", report)
                return snapshot.from_documents(documents, models, self.namespace)
        try:
            client = self.client
        except ConfigError as error:
            raise ConfigError(f"{error} To work from files instead, pass --from.") from error
        projects = self.projects if projects is None else projects
        with output.progress() as report:
            found = snapshot.from_cluster(
                client, models, projects, lambda model, count: report(f"Reading {model.api.plural}: {count:,}")
            )
        if found.availability(Settings) is Availability.FORBIDDEN:
            output.warn("You may not read the Settings, so this goes by their defaults and may be wrong.")
        return found


@contextmanager
def without_gc() -> Iterator[None]:
    """For reading objects that last as long as the command, which the collector would walk again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # Together, these move every object to the oldest generation without a walk.
        gc.enable()


def repeatable(*flags: str, **settings: Any) -> Decorator:
    return click.option(*flags, multiple=True, help=f"{settings.pop('help')} Repeatable.", **settings)


PATH = click.Path(allow_dash=True, readable=False)  # The reader reports what it cannot read.
_CLUSTER_OPTIONS = [
    click.option("--kubeconfig", metavar="FILE", help="The kubeconfig to use, in place of $KUBECONFIG."),
    click.option("--context", metavar="NAME", help="The kubeconfig's context to use."),
    click.option("--as", "as_user", metavar="USER", help="Act as this user or service account."),
    repeatable("--as-group", "as_groups", metavar="GROUP", help="With --as, a group."),
]
_NAMESPACE_OPTION = click.option("-n", "--namespace", metavar="PROJECT", help="The project (namespace).")
_ALL_OPTION = click.option("-A", "--all-namespaces", is_flag=True, help="Every project.")
_FILE_OPTIONS = [
    repeatable("--from", "sources", type=PATH, help="Read this file or folder of manifests in place of a cluster."),
    click.option(
        "-k",
        "--kustomize",
        "kustomizations",
        metavar="DIR",
        multiple=True,
        type=PATH,
        help="Like --from, but build this kustomization first.",
    ),
]


def stacked(*options: Decorator) -> Decorator:
    """Several options as one decorator. They keep their order in the help."""
    return lambda function: functools.reduce(lambda decorated, option: option(decorated), reversed(options), function)


def bundled(argument: str, make: Callable[..., object], *options: Decorator) -> Decorator:
    """Adds the options, and passes the command one `argument`: what `make` returns for their values."""
    names = [each.name for each in click.command()(stacked(*options)(lambda: None)).params if each.expose_value]

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def with_bundle(**arguments: Any) -> Any:
            bundle = make(**{name: arguments.pop(name) for name in names if name})
            return function(**arguments, **{argument: bundle})

        return stacked(*options)(with_bundle)

    return decorate


def kubectl_options(*, files: bool = False, all_namespaces: bool = False, namespace: bool = True) -> Decorator:
    """The fields of a `Target`. Commands that only read take `files`."""
    return stacked(
        *([_NAMESPACE_OPTION] if namespace else []),
        *([_ALL_OPTION] if all_namespaces else []),
        *(_FILE_OPTIONS if files else []),
        *_CLUSTER_OPTIONS,
    )


def target_options(**which: bool) -> Decorator:
    return bundled("target", Target, kubectl_options(**which))


class _Formats(click.Choice[str]):
    """kubectl's `table` and `wide` work wherever a command prints for people, even if it has only one way to."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        plain = next((name for name in ("table", "text") if name in self.choices), None)
        is_alias = plain and value in ("table", "wide") and value not in self.choices
        return super().convert(plain if is_alias else value, param, ctx)


def output_option(*formats: str) -> Decorator:
    """`-o`, passed on as `output_format`. The first format is the default."""
    formats = formats or ("table", "wide", "json", "yaml")
    return click.option(
        "-o", "--output", "output_format", type=_Formats(formats), default=formats[0], show_default=True
    )


def filename_option(what: str, *, required: bool = True) -> Decorator:
    return repeatable("-f", "--filename", "filenames", metavar="FILE|DIR|-", required=required, type=PATH, help=what)


def quantity(text: str) -> Quantity:
    try:
        return Quantity.parse(text)
    except QuantityError as error:
        raise click.BadParameter(str(error)) from error


def memory_amount(text: str) -> Quantity:
    if (amount := quantity(text)).units < MI:
        raise click.BadParameter(f"{quoted(text)} is less than 1Mi. Give a unit, as in 80Gi.")
    return amount


def duration(text: str, flag: str | None = None) -> timedelta:
    _, read = READERS[MAX_RUNTIME]  # So that flags and annotations spell durations in the same way.
    try:
        found: timedelta = read(text)
    except ValueError as error:
        raise click.BadParameter(f"{quoted(text)} is no duration. {error}", param_hint=flag) from error
    return found


seconds_option = functools.partial(click.option, metavar="SECONDS", show_default=True)
yes_option = click.option("-y", "--yes", is_flag=True, help="Don't ask.")
manifest_output_option = click.option(
    "-o", "--output", "output_format", type=click.Choice(["yaml", "json"]), help="Print the profile."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Have the cluster check it, but change nothing.")


_MOST_WARNINGS = 5
# Without these, an answer would be wrong and look right.
_DECIDING_KINDS = (HARDWARE_PROFILE, PROFILE_QUOTA, SETTINGS, USAGE_RECORD, NODE, POD, RESOURCE_QUOTA, LimitRange.api)


def _warn_of_faults(documents: Sequence[Document], warn: Callable[[str], None]) -> None:
    """Files are used as far as they can be read, even where a cluster would refuse them, but with a warning."""
    policy = (document for document in documents if _is_linted(document))
    faults = [(document, finding) for document in policy for finding in errors_in(lint_alone(document.body))]
    for document, finding in faults[:_MOST_WARNINGS]:
        warn(f"{document.file}:{document.line(finding.path)}: {finding.message}")
    if more := len(faults[_MOST_WARNINGS:]):
        warn(f"`hwp lint` shows {counted(more, 'more error')} in these files.")


def _is_linted(document: Document) -> bool:
    return document.kind == PROFILE_QUOTA.kind or resembles_profile_kind(document.kind)


def _warn_of_mistyped_kinds(
    documents: Sequence[Document], used: Collection[ApiKind], warn: Callable[[str], None]
) -> None:
    for document in {(each.api_version, each.kind): each for each in documents}.values():
        # Other vendors have Settings and Nodes too, so the group must be close as well, or missing.
        similar = (api for api in used if not document.group or _is_close(document.group, api.group))
        meant = next((api for api in similar if _is_close(document.kind, api.kind)), None)
        if meant is None or (document.group, document.kind) == (meant.group, meant.kind):
            continue
        if _is_linted(document) and errors_in(lint_alone(document.body)):
            continue  # It is among the faults.
        written, right = quoted(document.kind), meant.kind
        if document.group != meant.group:
            written, right = f"{written} in {quoted(document.api_version)}", f"{right} in {meant.api_version}"
        place = f"{document.file}:{document.line(('kind',))}"
        warn(f"{place}: There is no kind {written}, so such objects are left out. Use {right}.")


def _is_close(written: str, meant: str) -> bool:
    return bool(get_close_matches(folded(written), [folded(meant)], cutoff=0.8))
