"""`hwp logs`, and what `hwp run` prints too while it follows a Job."""

import shlex
import sys
from collections.abc import Callable
from contextlib import closing, redirect_stdout

import click

from hwprofiles.cli import output
from hwprofiles.cli.fit_options import print_explanation
from hwprofiles.cli.options import Target, target_options
from hwprofiles.engine.launch.job import HOURS_KEPT
from hwprofiles.engine.launch.job_progress import JobProgress
from hwprofiles.engine.why.explanation import Explanation
from hwprofiles.kube.errors import ApiError, UnreachableError
from hwprofiles.model.errors import HwpError
from hwprofiles.model.objects import Json, dig, name_of
from hwprofiles.model.text import some_of
from hwprofiles.operations.job_following import JobFollower, JobNotice, LogLine, find_job
from hwprofiles.sandbox.recognition import is_sandbox

_INTERRUPTED = 130


@click.command()
@click.argument("name")
@target_options()
def command(target: Target, name: str) -> int:
    """Follow a Job's logs from their start, and exit with its result.

    While the Job waits, this shows why. Ctrl-C leaves it running.

    \b
    Examples:
      hwp run train --image example.com/train --detach -- python train.py
      hwp logs train && echo done
    """
    return follow(target, find_job(target.client, name.removeprefix("job/"), target.project))


def follow(target: Target, job: Json) -> int:
    """Returns the Job's exit status."""
    name, follower = name_of(job), JobFollower(target.client, job)

    def is_placed(progress: JobProgress) -> bool:
        # No simulated pod ever ends, so the rest of a sweep would wait for ever.
        return progress.is_placed or bool(progress.is_sweep and progress.nodes and follower.has_explained)

    try:
        progress = print_updates(follower, is_placed if is_sandbox(target.client.connection) else None)
    except KeyboardInterrupt:
        output.note("")
        output.note(f"job/{name} is left running.")
        print_next_steps(target, name)
        return _INTERRUPTED
    except (UnreachableError, ApiError) as error:
        output.note(f"job/{name} cannot be followed any further, and may still be running.")
        print_next_steps(target, name)
        raise HwpError(str(error)) from error  # Status 1 would read as a failed script.
    if progress.ending is None:
        output.note(f"job/{name} is placed on {some_of(progress.nodes)}.")
        output.note("The sandbox's nodes are simulated and start no container, so there is no log and it never ends.")
        output.note(f"To delete it: kubectl delete job {name} {shlex.join(kubectl_flags(target))}")
        return 0
    is_kept = dig(job, "spec", "ttlSecondsAfterFinished") == HOURS_KEPT * 3600
    deletion = f" Kubernetes deletes it {HOURS_KEPT} hours after its end." if is_kept else ""
    output.note(f"job/{name} {progress.result}.{deletion}")
    return progress.exit_status


def print_updates(follower: JobFollower, until: Callable[[JobProgress], bool] | None) -> JobProgress:
    with closing(follower.updates(until)) as updates:
        while True:
            match update := next(updates):
                case LogLine(prefix, text):
                    # The user's own program wrote it, so it passes unchanged, as through `kubectl logs`.
                    click.echo(prefix.encode() + text)
                case JobNotice(message):
                    output.note(message)
                case Explanation():
                    with redirect_stdout(sys.stderr):
                        print_explanation(f"job/{follower.name}", update)
                case JobProgress():
                    return update


def print_next_steps(target: Target, name: str) -> None:
    flags = shlex.join(kubectl_flags(target))
    output.note(f"If it waits:  hwp why job/{name} {flags}")
    output.note(f"To follow it: hwp logs {name} {flags}")
    output.note(f"To delete it: kubectl delete job {name} {flags}")


def kubectl_flags(target: Target) -> list[str]:
    given = [("-n", target.project), ("--context", target.context), ("--kubeconfig", target.kubeconfig)]
    given += [("--as", target.as_user), *(("--as-group", group) for group in target.as_groups)]
    return [word for flag, value in given if value for word in (flag, value)]
