"""`hwp fabric`: the InfiniBand fabrics that GPU clusters can be on."""

import click

from hwprofiles.cli import output
from hwprofiles.cli.options import Target, output_option, target_options
from hwprofiles.engine.gpu_clusters.fabrics import default_fabric, fabrics_in
from hwprofiles.model.fabric import Fabric
from hwprofiles.operations.gpu_clusters import require


@click.group()
def command() -> None:
    """Show the InfiniBand fabrics. Admins write them with kubectl: see `kubectl explain fabric.spec`."""


@command.command("list")
@output_option()
@target_options(files=True)
def list_fabrics(target: Target, output_format: str) -> None:
    """List the fabrics, with the free, busy and taken nodes of each platform.

    A busy node can be granted to a GPU cluster, but pods hold GPUs on it until they finish.
    """
    snapshot = require(target.snapshot([Fabric]), [Fabric])
    fabrics, default = fabrics_in(snapshot), default_fabric(snapshot)
    if output_format in ("json", "yaml"):
        output.print_objects((fabric.written for fabric in fabrics), output_format)
        return
    if not fabrics:
        output.note(f"There are no fabrics. Ask {snapshot.settings.whom_to_ask} to create one.")
        return

    shows_busy = output_format == "wide" or any(stock.busy for each in fabrics for stock in each.status.platforms)
    shows_price = any(platform.hourly_price is not None for each in fabrics for platform in each.platforms)
    rows: list[dict[str, object]] = []
    for fabric in fabrics:
        for platform in fabric.platforms:
            stock = fabric.stock_of(platform.name)
            price = "-" if platform.hourly_price is None else f"{platform.hourly_price:f} {snapshot.settings.currency}"
            uncounted = "on request" if fabric.nebius else "unknown"
            wide = {"UNAVAILABLE": stock.unavailable, "PROVIDER": fabric.provider, "RDMA": fabric.rdma_resource}
            rows.append(
                {
                    "FABRIC": fabric.name,
                    "DEFAULT": "yes" if fabric is default else "",
                    "PLATFORM": platform.name,
                    "FREE": uncounted if stock.free is None else stock.free,
                    **({"BUSY": stock.busy} if shows_busy else {}),
                    "TAKEN": stock.taken,
                    **({"PER GPU-HOUR": price} if shows_price else {}),
                    **(wide if output_format == "wide" else {}),
                    "DESCRIPTION": platform.description or fabric.description,
                }
            )
        for condition in fabric.status.conditions:
            if condition.get("status") == "False":
                output.warn(f"{fabric.name}: {condition.get('message')}")
    if rows:
        output.print_rows(rows)
