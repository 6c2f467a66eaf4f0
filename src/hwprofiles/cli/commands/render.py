"""`hwp render`: workloads as admission would leave them."""

import click

from hwprofiles.cli import output
from hwprofiles.cli.options import Target, filename_option, output_option, target_options
from hwprofiles.manifests import reader
from hwprofiles.model.errors import HwpError
from hwprofiles.model.node import Node
from hwprofiles.operations import render
from hwprofiles.operations.models import ADMISSION_MODELS


@click.command()
@filename_option("The workloads.")
@output_option("yaml", "json")
@target_options(files=True)
def command(target: Target, filenames: tuple[str, ...], output_format: str) -> int:
    """Print workloads as admission would leave them, or why it would refuse.

    Nothing is written to the cluster. Other objects pass through unchanged, and profiles among them count.

    \b
    Examples:
      hwp render -f job.yaml                     # by the cluster's profiles
      hwp render -f job.yaml --from profiles/    # with no cluster
    """
    documents = list(reader.read(filenames))
    if not documents:
        raise HwpError(f"There are no objects in {', '.join(filenames)}. Pass a file with a workload in it.")
    projects = sorted({render.project_of(document.body, target.project) for document in documents})
    snapshot = render.with_documents(target.snapshot((*ADMISSION_MODELS, Node), projects), documents, target.namespace)

    admitted = []
    for document in documents:
        decision = render.render(document.body, target.project, snapshot)
        for finding in decision.findings:
            line = f"{document.file}:{document.line(finding.path)}: {decision.subject}: {finding.message}"
            (output.refuse if finding.is_error else output.warn)(line)
        if decision.allowed:
            admitted.append(decision.manifest)
    if admitted or output_format == "json":
        output.print_objects(admitted, output_format)
    return 0 if len(admitted) == len(documents) else 1
