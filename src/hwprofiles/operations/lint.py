"""Lints files: each object alone, then each against the profiles among them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from msgspec import Struct, field

from hwprofiles.engine.lint import misplaced, objects, sharing
from hwprofiles.engine.lint.codes import LintCode
from hwprofiles.engine.lint.gpu_cluster import lint_against_fabrics, read_fabric
from hwprofiles.engine.quotas.quota import Quotas
from hwprofiles.engine.sharing.planning import check_quota
from hwprofiles.manifests import kustomize, reader
from hwprofiles.manifests.errors import FileCode
from hwprofiles.manifests.fragments import Fragments
from hwprofiles.manifests.reader import Document, ManifestError
from hwprofiles.manifests.rewrite import rewrite_file
from hwprofiles.model import names
from hwprofiles.model.api import FABRIC, NAMESPACE, RESOURCE_QUOTA, SETTINGS
from hwprofiles.model.cluster import Namespace
from hwprofiles.model.finding import Finding, errors_in, warning
from hwprofiles.model.gpu_cluster import GPU_CLUSTER
from hwprofiles.model.objects import list_at, map_at, name_of, namespace_of, text_at
from hwprofiles.model.profile import Profile
from hwprofiles.model.profile_quota import PROFILE_QUOTA, ProfileQuota
from hwprofiles.model.quota import ResourceQuota
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.text import quoted
from hwprofiles.operations.models import SHARING_MODELS
from hwprofiles.operations.snapshot import from_documents, reporting

_INCOMPLETE = (FileCode.NOT_A_MANIFEST, FileCode.MISSING_KIND)
_SHARING = (names.PROJECTS, names.PROJECT_SELECTOR, names.POD_PRIORITY_CLASS, names.REPLACED_BY)
_PATCH_ADVICE = "This is a kustomize patch, so it was not checked. Check the built result: hwp lint -k {}"


class Placed(Struct, frozen=True):
    file: str
    line: int
    finding: Finding


class Report(Struct):
    findings: list[Placed] = []
    checked: Counter[str] = field(default_factory=Counter)
    """How many objects, by what a person calls them."""
    has_unreadable_input: bool = False

    def add(self, document: Document, findings: Iterable[Finding]) -> None:
        self.findings += (Placed(document.file, document.line(finding.path), finding) for finding in findings)

    @property
    def errors(self) -> int:
        return sum(placed.finding.is_error for placed in self.findings)


def lint(
    sources: Sequence[str],
    kustomizations: Sequence[str] = (),
    namespace: str | None = None,
    excluded: Sequence[str] = (),
    progress: Callable[[str], object] | None = None,
) -> Report:
    report = Report(checked=Counter(profile=0))  # The summary names profiles first.
    found = reporting(reader.scan(sources), "Reading objects", progress)
    scanned = [item for item in found if not _is_excluded(item.file, excluded)]
    whole = list(_without_fragments(scanned, report))
    for folder in kustomizations:
        whole += reader.scan_text(*kustomize.build(folder))

    documents = []
    for item in reporting(whole, "Checking objects", progress):
        if isinstance(item, ManifestError):
            report.findings.append(Placed(item.file, max(item.line, 1), Finding(item.code, item.cause, item.path)))
            report.has_unreadable_input |= item.code == FileCode.UNREADABLE
            continue
        findings = objects.lint_alone(item.body)
        report.add(item, findings)
        report.checked["quota"] += objects.is_kind(item.body, PROFILE_QUOTA)
        is_refused = item.kind in (SETTINGS.kind, PROFILE_QUOTA.kind) and errors_in(findings)
        if not (is_refused or _is_unreadable_quota(item)):
            documents.append(item)
    _lint_together(documents, namespace, report)
    report.findings = _in_order(report.findings)
    return report


def fixable_files(report: Report) -> list[str]:
    return list(dict.fromkeys(each.file for each in report.findings if each.finding.code == LintCode.MISPLACED_FIELD))


def fix(report: Report, *, dry_run: bool = False) -> dict[str, int]:
    """Moves the misplaced fields that the report names, and returns how many in each file."""
    files = (file for file in fixable_files(report) if Path(file).is_file())
    moves = {file: rewrite_file(file, misplaced.fixes, dry_run=dry_run) for file in files}
    return {file: sum(move.source is not None for move in made) for file, made in moves.items() if made}


def _is_excluded(file: str, patterns: Sequence[str]) -> bool:
    """A pattern may name the file, or any folder on its path."""
    if not patterns:
        return False
    paths = (Path(file), *Path(file).parents)
    return any(fnmatch(str(path), str(Path(each))) or fnmatch(path.name, each) for path in paths for each in patterns)


def _without_fragments(scanned: list[Document | ManifestError], report: Report) -> Iterator[Document | ManifestError]:
    """A fragment is incomplete on purpose. It gets one warning that says what it is, and is not checked."""
    fragments = Fragments()
    reasons = {file: _why_fragment(file, fragments) for file in dict.fromkeys(item.file for item in scanned)}
    report.findings += (Placed(file, 1, reason) for file, reason in reasons.items() if reason)
    for item in scanned:
        reason = reasons[item.file]
        if isinstance(item, ManifestError):
            # A patch must at least be YAML; a template need not.
            if not reason or (reason.code == LintCode.KUSTOMIZE_PATCH and item.code not in _INCOMPLETE):
                yield item
        elif reason:
            continue
        elif directive := objects.patch_directive(item.body):
            report.add(item, [warning(LintCode.KUSTOMIZE_PATCH, _PATCH_ADVICE.format("DIR"), directive)])
        else:
            yield item


def _why_fragment(file: str, fragments: Fragments) -> Finding | None:
    if folder := fragments.kustomization_patched_by(file):
        shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
        return warning(LintCode.KUSTOMIZE_PATCH, _PATCH_ADVICE.format(shown))
    if fragments.is_helm_template(file):
        message = "This is a Helm template, so it was not checked. Check the result: helm template CHART | hwp lint -"
        return warning(FileCode.TEMPLATE, message)
    return None


def _lint_together(documents: list[Document], namespace: str | None, report: Report) -> None:
    profiles = [document for document in documents if misplaced.is_profile(document.body)]
    report.checked["profile"] = len(profiles)
    _lint_duplicate_names(profiles, namespace, report)
    entries = (entry for document in profiles for entry in list_at(document.body, "spec", "identifiers"))
    offered = {text_at(entry, "identifier") for entry in entries} if profiles else None
    for document in documents:
        if kind := objects.runtime_kind_of(document.body):
            report.add(document, objects.lint_recommendations(document.body, kind, offered))
            report.checked["runtime"] += 1
    _lint_sharing(documents, profiles, namespace, report)
    if len(profiles) < len(documents):
        _lint_gpu_clusters(documents, report)
        # Admission and scheduling take a while to import, and a file of profiles has no use for them.
        from hwprofiles.operations.lint_workloads import lint_workloads  # noqa: PLC0415

        for document, findings, is_workload in lint_workloads(documents, namespace):
            report.add(document, findings)
            report.checked["workload"] += is_workload


def _is_unreadable_quota(document: Document) -> bool:
    """Lint does not check ResourceQuotas, so a placeholder in one must not stop it."""
    try:
        if objects.is_kind(document.body, RESOURCE_QUOTA):
            ResourceQuota.from_wire(document.body)
    except ValueError:
        return True
    return False


def _lint_sharing(documents: list[Document], profiles: list[Document], namespace: str | None, report: Report) -> None:
    shared = [each for each in profiles if map_at(each.body, "metadata", "annotations").keys() & _SHARING]
    projects = [each for each in documents if objects.is_kind(each.body, NAMESPACE)]
    quotas = [each for each in documents if objects.is_kind(each.body, PROFILE_QUOTA)]
    if not (shared or projects or quotas):
        return
    snapshot = from_documents(documents, SHARING_MODELS, namespace).for_one_request()
    assumed = namespace or next(iter(snapshot.settings.global_namespaces), "default")
    for document in shared:
        profile = snapshot.get(Profile, name_of(document.body), namespace_of(document.body) or assumed)
        for check in (sharing.check_successor, sharing.check_audience, sharing.check_class):
            report.add(document, check(profile, snapshot) if profile else ())
    in_force = Quotas(snapshot)
    for document in quotas if profiles else ():
        stored = snapshot.get(
            ProfileQuota, name_of(document.body), namespace_of(document.body) or namespace or "default"
        )
        report.add(document, check_quota(stored, in_force) if stored else ())
    for document in projects:
        report.add(document, sharing.check_default(Namespace.from_wire(document.body), snapshot))


def _lint_gpu_clusters(documents: list[Document], report: Report) -> None:
    given = [read_fabric(each.body) for each in documents if objects.is_kind(each.body, FABRIC)]
    report.checked["fabric"] = len(given)
    fabrics = Snapshot.of(*given)
    for document in documents:
        if objects.is_kind(document.body, GPU_CLUSTER):
            report.add(document, lint_against_fabrics(document.body, fabrics))
            report.checked["GPU cluster"] += 1


def _lint_duplicate_names(profiles: list[Document], namespace: str | None, report: Report) -> None:
    seen: dict[tuple[str | None, str], Document] = {}
    for document in profiles:
        name = name_of(document.body)
        first = seen.setdefault((namespace_of(document.body) or namespace, name), document)
        if name and first.body != document.body:
            message = (
                f"Profile {quoted(name)} is also defined, differently, at {first.file}:{first.line()}. "
                "If both go to one cluster, keep one."
            )
            report.add(document, [warning(LintCode.DEFINED_TWICE, message, ("metadata", "name"))])


def _in_order(findings: list[Placed]) -> list[Placed]:
    """By file and line. Where the reader has refused a field, the schema's finding on it is dropped."""
    mistyped = {
        (each.file, each.line, each.finding.path) for each in findings if each.finding.code == FileCode.WRONG_TYPE
    }
    kept = (
        placed
        for placed in dict.fromkeys(findings)
        if placed.finding.code != LintCode.INVALID_VALUE
        or (placed.file, placed.line, placed.finding.path) not in mistyped
    )
    return sorted(kept, key=lambda placed: (placed.file, placed.line))
