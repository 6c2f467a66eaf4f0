"""`hwp serve`: the in-cluster processes. Each imports only its own server, which keeps its memory small."""
# ruff: noqa: PLC0415

import os
from pathlib import Path
from typing import Any

import click

from hwprofiles.cli import output
from hwprofiles.cli.options import Target, seconds_option, stacked, target_options
from hwprofiles.kube.kubeconfig import find_connection
from hwprofiles.model.names import SYSTEM_NAMESPACE, TLS_SECRET
from hwprofiles.operations.logs import log_as_json

_PORT = click.IntRange(1, 65535)
_DAY = 24 * 60 * 60
_FILE = click.Path(path_type=Path, readable=False)
_TOKEN, _AUTHORITY = "HWP_PROMETHEUS_TOKEN", "HWP_PROMETHEUS_AUTHORITY"


tls_secret_option = click.option(
    "--tls-secret", default=TLS_SECRET, show_default=True, help="The Secret with the admission certificate."
)
server_options = stacked(
    click.option("--namespace", default=SYSTEM_NAMESPACE, show_default=True, help="Where hwprofiles is installed."),
    click.option("--host", default="", help="The address to listen on.  [default: all]"),
    click.option("--health-port", type=_PORT, default=8080, show_default=True, help="For probes and metrics."),
    click.option("--kubeconfig", metavar="FILE", help="In place of the pod's service account."),
    click.option("--context", metavar="NAME", help="The kubeconfig's context to use."),
    click.option("--log-level", type=click.Choice(["debug", "info", "warning"]), default="info", show_default=True),
)


@click.group()
def command() -> None:
    """Run one of the in-cluster processes."""


@command.command()
@click.option("--port", type=_PORT, default=8443, show_default=True, help="For the API server's reviews, over TLS.")
@seconds_option(
    "--shutdown-delay",
    type=click.IntRange(0),
    default=10,
    help="How long to go on serving after SIGTERM, while the Service stops sending requests.",
)
@tls_secret_option
@server_options
def admission(kubeconfig: str | None, context: str | None, log_level: str, **options: Any) -> None:
    """Serve the webhooks that inject profiles into workloads and validate them."""
    from hwprofiles.admission import server

    log_as_json(log_level)
    server.run(find_connection(kubeconfig, context), server.AdmissionOptions(**options))


@command.command()
@click.option("--port", type=_PORT, default=8000, show_default=True, help="For browsers, over plain HTTP.")
@click.option("--public-url", default="", metavar="URL", help="The address that people open. OIDC needs it.")
@click.option(
    "--session-secret", default="hwprofiles-console-session", show_default=True, help="Keeps the cookies' key."
)
@click.option("--session-hours", type=click.FloatRange(0, 168, min_open=True), default=8, show_default=True)
@click.option("--token-header", default="Authorization", show_default=True, help="Where a proxy forwards a token.")
@click.option("--oidc-issuer", default="", metavar="URL", help="Sign in with this provider, in place of tokens.")
@click.option("--oidc-client-id", default="", metavar="ID")
@click.option("--oidc-scopes", default="openid email profile", show_default=True)
@click.option("--oidc-username-claim", default="email", show_default=True)
@click.option("--oidc-username-prefix", default="oidc:", show_default=True)
@click.option("--oidc-groups-claim", default="groups", show_default=True)
@click.option("--oidc-groups-prefix", default="oidc:", show_default=True)
@server_options
def console(kubeconfig: str | None, context: str | None, log_level: str, **options: Any) -> None:
    """Serve the web console to people who sign in.

    The OIDC client's secret comes from $HWP_OIDC_CLIENT_SECRET, and a private provider's certificate authority, in
    PEM, from $HWP_OIDC_AUTHORITY.
    """
    from hwprofiles.console import server
    from hwprofiles.console.signin.oidc import OidcProvider
    from hwprofiles.sandbox.recognition import is_sandbox

    log_as_json(log_level)
    provider = OidcProvider(
        **{name.removeprefix("oidc_"): options.pop(name) for name in list(options) if name.startswith("oidc_")},
        client_secret=os.environ.get("HWP_OIDC_CLIENT_SECRET", "").strip(),
        authority=os.environ.get("HWP_OIDC_AUTHORITY", ""),
    )
    connection = find_connection(kubeconfig, context)
    server.run(connection, server.ConsoleOptions(**options, is_sandbox=is_sandbox(connection)), provider)


@command.command()
@click.option("--service", default="hwprofiles-admission", show_default=True, help="The admission server's Service.")
@click.option("--service-port", type=_PORT, default=443, show_default=True, help="That Service's port.")
@click.option(
    "--certificate-lifetime",
    type=click.IntRange(6, 10 * 365 * _DAY),
    default=90 * _DAY,
    metavar="SECONDS",
    help="Of the admission certificate. Its authority lasts 12 times as long.  [default: 90 days]",
)
@seconds_option("--usage-interval", type=click.IntRange(1, 3600), default=900, help="How often to store usage.")
@click.option("--stop-workbenches", is_flag=True, help="Stop workbenches when their profile's time is up.")
@click.option("--prometheus-url", default="", metavar="URL", help="Read the GPUs' utilisation from this Prometheus.")
@seconds_option("--prometheus-interval", type=click.IntRange(1, 900), default=60, help="How often to read it.")
@click.option("--prometheus-matchers", default="", help='Label matchers for this cluster, such as cluster="east".')
@click.option("--prometheus-token-file", type=_FILE, help=f"Its bearer token, in place of ${_TOKEN}.")
@click.option("--prometheus-authority-file", type=_FILE, help=f"Its authority in PEM, in place of ${_AUTHORITY}.")
@click.option("--external-certificate", is_flag=True, help="Only read the Secret, which cert-manager or you keep.")
@tls_secret_option
@server_options
def controller(kubeconfig: str | None, context: str | None, log_level: str, **options: Any) -> None:
    """Reconcile the webhook configurations, the certificate, profiles' status and GPU clusters, and record usage."""
    from hwprofiles.controller import manager
    from hwprofiles.controller.prometheus import PrometheusOptions

    log_as_json(log_level)
    flags = {name.partition("_")[2]: options.pop(name) for name in list(options) if name.startswith("prometheus_")}
    prometheus = PrometheusOptions(token=os.environ.get(_TOKEN, ""), authority=os.environ.get(_AUTHORITY, ""), **flags)
    manager.run(find_connection(kubeconfig, context), manager.ControllerOptions(prometheus=prometheus, **options))


@command.command()
@target_options(namespace=False)
def uninstall(target: Target) -> None:
    """Take our gate off pods, and our finalizer off GPU clusters. The chart runs this after `helm uninstall`."""
    from hwprofiles.operations.gpu_clusters import remove_finalizers
    from hwprofiles.operations.profile_quota import remove_gates

    for pod in remove_gates(target.client):
        output.say(f"Pod {pod} no longer waits for a quota.")
    for cluster in remove_finalizers(target.client):
        output.say(f"GPU cluster {cluster.key} is no longer managed; its machines keep running.")
