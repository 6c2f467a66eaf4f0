"""`hwp migrate`: current profiles from Open Data Hub's older kinds."""

import click

from hwprofiles.cli import output
from hwprofiles.cli.options import Target, dry_run_option, output_option, target_options
from hwprofiles.engine.migrate import Migrated
from hwprofiles.kube.errors import ForbiddenError, NotFoundError, NotInstalledError
from hwprofiles.model.profile import Profile
from hwprofiles.operations import migration, profiles
from hwprofiles.operations.preview import Preview


@click.command()
@click.option("--apply", is_flag=True, help="Create them on the cluster, in place of printing them.")
@dry_run_option
@target_options(files=True, all_namespaces=True)
@output_option("yaml", "json")
def command(target: Target, apply: bool, dry_run: bool, output_format: str) -> int:
    """Turn Open Data Hub's older kinds into profiles.

    Reads AcceleratorProfiles, the dashboard's old HardwareProfiles and the sizes in OdhDashboardConfig. The results
    have the names that Open Data Hub's own migration gives. A profile that exists already is never replaced.

    \b
    Examples:
      hwp migrate -A > profiles.yaml
      hwp migrate -A --apply
      hwp migrate --from old-manifests/ -n redhat-ods-applications
    """
    if target.is_offline:
        plan = migration.from_documents(target.documents, target.namespace)
    else:
        plan = migration.from_cluster(target.client, None if target.all_namespaces else target.project)
    for remark in plan.remarks:
        output.note(remark)
    for failure in plan.failures:
        output.note(f"Error: {failure}")
    if not apply:
        output.print_objects((result.manifest for result in plan.results), output_format)
        return 1 if plan.failures else 0
    stored = {(each.namespace, each.name) for each in target.snapshot([Profile], ()).all(Profile)}
    new = [Profile.from_wire(result.manifest) for result in plan.results if result.identity not in stored]
    for warning in Preview(target.client, new, projects=[target.project]).warnings:
        output.warn(warning.message)
    created = [_create(target, result, dry_run) for result in plan.results]
    return 0 if all(created) and not plan.failures else 1


def _create(target: Target, result: Migrated, dry_run: bool) -> bool:
    label = "profile {}/{}".format(*result.identity)
    try:
        profiles.add(target.client, result.manifest, dry_run=dry_run)
    except profiles.NameTakenError:
        output.note(f"{label} exists already, and stays as it is.")
    except NotInstalledError:
        raise
    except (ForbiddenError, NotFoundError) as error:
        output.note(f"Error: {label} was not created: {error}")
        return False
    else:
        output.say(f"{label} created{' (dry run)' if dry_run else ''}")
    return True
