"""Lints the workloads among some files, against the profiles and nodes among them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from hwprofiles.engine.hardware.capacity import Capacity
from hwprofiles.engine.lint import misplaced
from hwprofiles.engine.lint.workload import lint_workload
from hwprofiles.engine.workloads.catalog import kind_of
from hwprofiles.manifests.reader import Document
from hwprofiles.model.errors import HwpError
from hwprofiles.model.finding import Finding
from hwprofiles.model.images import RUNTIME_KINDS
from hwprofiles.operations import render
from hwprofiles.operations.models import ADMISSION_MODELS, FIT_MODELS
from hwprofiles.operations.snapshot import Files, extended, from_documents


def lint_workloads(
    documents: list[Document], namespace: str | None
) -> Iterator[tuple[Document, Iterable[Finding], bool]]:
    """Each document that is no profile, with its findings and whether it is a workload of a known kind."""
    snapshot = from_documents(documents, (*ADMISSION_MODELS, *RUNTIME_KINDS), namespace)
    with suppress(HwpError):  # Lint does not check these kinds, so a placeholder in one must not stop it.
        snapshot = extended(snapshot, Files(documents, namespace), FIT_MODELS)
    capacity, snapshot = Capacity.of(snapshot), snapshot.for_one_request()
    for document in documents:
        manifest = document.body
        if not misplaced.is_profile(manifest):
            project = render.project_of(manifest, namespace or "default")
            decision = render.render(manifest, project, snapshot)
            findings = lint_workload(manifest, decision, project, capacity, snapshot)
            yield document, findings, kind_of(manifest, snapshot) is not None
