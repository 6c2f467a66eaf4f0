"""`hwp run`: one command as a Job, followed to its end."""

import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from hwprofiles.cli import job_options, output
from hwprofiles.cli.commands import logs
from hwprofiles.cli.options import Target, dry_run_option, duration, memory_amount, repeatable, target_options
from hwprofiles.cli.profile_lookup import profile_option
from hwprofiles.engine.launch import job_warnings
from hwprofiles.engine.launch.job import CODE_FOLDER, JobOptions
from hwprofiles.engine.launch.job_profile import ChosenHardware, HardwareOptions, JobPlanner
from hwprofiles.engine.scheduling.prediction import Verdict
from hwprofiles.model.errors import RefusedError
from hwprofiles.model.objects import Json, name_of
from hwprofiles.model.quantity import Quantity
from hwprofiles.model.text import counted, quoted, some_of
from hwprofiles.operations import code_archive, job_shell, run
from hwprofiles.operations.job_following import JobFollower
from hwprofiles.operations.launch import delete
from hwprofiles.operations.models import SIMULATION_MODELS
from hwprofiles.operations.snapshot import require_profiles
from hwprofiles.sandbox.lifecycle import termination_as_interrupt
from hwprofiles.sandbox.recognition import is_sandbox

_PODS = click.IntRange(1, 100_000)  # Kubernetes' limit for an Indexed Job.
_KILLED = 137
_STATUS_LAG_SECONDS = 5


@click.command(cls=job_options.CommandAfterDashes, context_settings={"allow_extra_args": True})
@click.argument("name", type=job_options.job_name)
@click.option("--image", required=True, metavar="IMAGE", type=job_options.image, help="The container image.")
@profile_option("The profile. Without it: the project's default, or the first suitable one with room.")
@click.option(
    "--gpus", type=click.IntRange(0), metavar="N", help="GPUs for each node, in place of the profile's default."
)
@click.option(
    "--gpu-memory",
    metavar="AMOUNT",
    type=memory_amount,
    help="GPU memory for each node, such as 80Gi. It chooses the profile and the number of GPUs.",
)
@click.option("--cpu", metavar="N", type=job_options.cpus, help="CPUs for each pod, in place of the default.")
@click.option("--memory", metavar="AMOUNT", type=memory_amount, help="Memory for each pod, such as 64Gi.")
@click.option(
    "--nodes",
    type=_PODS,
    metavar="N",
    help="Run this many pods, each with the variables that torchrun and torch.distributed read.",
)
@click.option(
    "--array",
    "tasks",
    type=_PODS,
    metavar="N",
    help="Run N independent tasks. Each has its index, from 0, in JOB_COMPLETION_INDEX.",
)
@click.option(
    "--time",
    "limit",
    metavar="DURATION",
    type=duration,
    help="Stop a pod that has run so long, such as 4h. Waiting for a node does not count.",
)
@click.option(
    "--copy",
    "folder",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help=f"Run in a copy of this folder, at {CODE_FOLDER}, without what Git ignores. Up to 1 MiB when compressed.",
)
@repeatable("--env", metavar="NAME=VALUE", type=job_options.variable, help="A variable.")
@repeatable(
    "--volume", "mounts", metavar="CLAIM:PATH", callback=job_options.mounts, help="Mount this PersistentVolumeClaim."
)
@click.option("--retries", type=click.IntRange(0, 1000), default=0, metavar="N", help="Retry a failed pod N times.")
@click.option("--user", type=click.IntRange(0, 2**31 - 1), metavar="UID", help="Run as this user, not the image's.")
@click.option("-i", "--stdin", is_flag=True, help="Open a shell, or pass input to COMMAND. The Job ends with it.")
@click.option("-t", "--tty", is_flag=True, help="With -i, as -it: give it a terminal.")
@click.option("--detach", is_flag=True, help="Return once the Job is created.")
@click.option("--force", is_flag=True, help="Create the Job even if nothing in the cluster could run it today.")
@dry_run_option
@click.option(
    "-o",
    "--output",
    "output_format",
    type=click.Choice(["yaml", "json"]),
    help="Print the manifests, and do not follow the Job.",
)
@target_options()
def command(
    target: Target,
    profile: str | None,
    gpus: int | None,
    gpu_memory: Quantity | None,
    folder: Path | None,
    tty: bool,
    detach: bool,
    force: bool,
    dry_run: bool,
    output_format: str | None,
    **flags: Any,
) -> int:
    """Run a command as a Job, on one node or several, and follow its logs.

    COMMAND replaces the image's entrypoint, and reaches the container as typed. While the Job waits, this shows why.
    It exits with the command's status. Ctrl-C leaves the Job running, and Kubernetes deletes it 24 hours after its end.
    After an eviction, a drain or a preemption it waits again, and uses no retry.

    \b
    Examples:
      hwp run train --image example.com/train --gpus 2 --copy . -- python train.py --epochs 3
      hwp run shell --image example.com/train --gpus 1 --time 2h -it
      hwp run sweep --image example.com/train --gpus 1 --array 20 --copy . -- python sweep.py
      hwp run tune --image example.com/train --gpu-memory 80Gi --volume datasets:/data -- python tune.py
      hwp run llm --image example.com/train --profile my-cluster --nodes 4 -- torchrun train.py
    """
    options = _job_options(**flags)
    name, stdin = options.name, options.is_shell
    if options.nodes and options.tasks:
        raise click.UsageError("--nodes runs pods that work together, and --array independent ones. Choose one.")
    if tty and not stdin:
        raise click.UsageError("-t needs -i. Write -it.")
    unattended = {"--nodes": options.nodes, "--array": options.tasks, "--retries": options.retries, "--detach": detach}
    for flag, is_given in (unattended | {"-o": output_format and not dry_run}).items():
        if stdin and is_given:
            raise click.UsageError(f"-i runs one pod for as long as you stay connected. Leave out {flag}.")
    if folder and any(mount.path == CODE_FOLDER for mount in options.mounts):
        raise click.UsageError(f"--copy puts the code at {CODE_FOLDER}. Mount the volume at another path.")
    if stdin and not dry_run:
        job_shell.require_kubectl()
    code = code_archive.pack(folder, output.warn) if folder else b""

    client, options = target.client, replace(options, project=target.project, code=code)
    snapshot = target.snapshot(SIMULATION_MODELS)
    require_profiles(snapshot)
    wanted = HardwareOptions(profile=profile or "", gpus=gpus, gpu_memory=gpu_memory)
    planner = JobPlanner(options, wanted, snapshot, target.user)
    chosen = planner.choose()
    output.note(_choice_in_words(chosen, options))

    options, manifests, admitted, prediction = run.check(client, options, planner, chosen)
    if prediction.verdict is Verdict.UNFIT and not (force or (dry_run and output_format)):
        raise RefusedError(f"{job_warnings.never_starts(prediction)} Nothing was created; --force creates it anyway.")
    for warning in job_warnings.before_creation(admitted, prediction):
        output.warn(warning)
    for warning in job_warnings.about_the_pods(options, admitted, chosen.hardware.profile, snapshot):
        output.warn(warning)
    if stdin and not dry_run:
        return _shell(target, manifests, options.command, has_tty=tty)

    created = None if dry_run else run.create(client, manifests)
    result = f"job/{name} created" if created else f"job/{name} would be created"
    if output_format:
        output.print_objects(manifests, output_format)
    is_followed = not (detach or output_format)
    (output.note if output_format or (created and is_followed) else output.say)(result)
    if created and is_followed:
        return logs.follow(target, created)
    if created:
        logs.print_next_steps(target, name)
    return 0


def _job_options(env: list[tuple[str, str]], limit: timedelta | None, stdin: bool, **flags: Any) -> JobOptions:
    """Still without its project and code. The other flags have the names of its fields."""
    amounts = {resource: amount for resource in ("cpu", "memory") if (amount := flags.pop(resource))}
    seconds = int(limit.total_seconds()) if limit else None
    return JobOptions(project="", env=dict(env), amounts=amounts, seconds=seconds, is_shell=stdin, **flags)


def _choice_in_words(chosen: ChosenHardware, options: JobOptions) -> str:
    hardware, reason = chosen
    gpus = f" with {counted(hardware.accelerators, 'GPU')}" if hardware.accelerators else ""
    pods = counted(options.pods, "task" if options.tasks else "pod")
    nodes = f" {'in each of' if gpus else 'for'} {pods}" if options.pods > 1 else ""
    return f"Using the profile {quoted(hardware.profile.name)}{gpus}{nodes}{reason and f': {reason}'}."


def _shell(target: Target, manifests: list[Json], script: tuple[str, ...], *, has_tty: bool) -> int:
    """However it ends, the Job is deleted."""
    client, is_simulated = target.client, is_sandbox(target.client.connection)
    with termination_as_interrupt(), ExitStack() as cleanup:
        job = run.create(client, manifests)
        cleanup.callback(output.note, f"job/{name_of(job)} is deleted, and its hardware is free again.")
        cleanup.callback(delete, client, job)
        output.note(f"job/{name_of(job)} created. Waiting for its pod; Ctrl-C deletes it.")
        follower = JobFollower(client, job)
        progress = logs.print_updates(follower, lambda progress: bool(progress.running))
        if not progress.running:
            raise RefusedError("The pod ended before the shell could open. Its image needs sh, head and timeout.")
        if is_simulated:
            output.note(f"It is placed on {some_of(progress.nodes)}, but the sandbox starts no container for a shell.")
            return 0
        pod = name_of(progress.running[0])
        status = job_shell.run_shell(pod, script, logs.kubectl_flags(target), has_tty=has_tty)
        if status == _KILLED:
            _tell_why_killed(follower, pod)
        return status


def _tell_why_killed(follower: JobFollower, name: str) -> None:
    for _ in range(_STATUS_LAG_SECONDS):
        progress = follower.read()
        if failure := next((progress.failure_of(pod) for pod in progress.pods if name_of(pod) == name), "is gone."):
            output.note(f"The pod {name} {failure}")
            return
        time.sleep(1)
