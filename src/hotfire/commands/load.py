"""A load on a server that someone else started."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.common.errors import RunnerError, UserError
from hotfire.common.redaction import Redactor
from hotfire.common.typed_yaml.convert import convert
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.common.typed_yaml.read import parse_documents
from hotfire.engines.catalog import load_profile
from hotfire.engines.profile import Profile
from hotfire.load import control
from hotfire.load.client import Client
from hotfire.load.driver import allow_open_files
from hotfire.load.prompt_file import with_its_endpoint
from hotfire.load.target import Target
from hotfire.matrix.settings import OPEN_LOOP_CONCURRENCY, Timeouts, Workload
from hotfire.records.load import Fault, LoadResult


class Options(NamedTuple):
    profile: Profile
    workload: Workload
    timeouts: Timeouts


def read_options(
    engine: str, release: str, workload: Mapping[str, str | None], timeouts: Mapping[str, str | None]
) -> Options:
    """Reads the flags, by the same code as a matrix's keys."""
    problems = Problems()

    def node(values: Mapping[str, str | None]) -> Node:
        entries = {key: Node(text, Place(f"--{key.replace('_', '-')}")) for key, text in values.items() if text}
        if "body" in entries:
            entries["body"] = next(iter(parse_documents(values["body"] or "", "--body", problems)), entries["body"])
        return Node(entries, Place("hotfire load"))

    chosen = convert(node(workload), Workload, "workload", problems)
    limits = convert(node(timeouts), Timeouts, "timeouts", problems)
    problems.raise_if_any()
    assert chosen and limits  # noqa: PT018
    # It writes only to the terminal of the one who ran it.
    chosen = replace(with_its_endpoint(chosen, Path()), quote=True)
    try:
        return Options(load_profile(engine, release), chosen, limits)
    except ValueError as error:
        raise UserError(f"--engine: {error}") from None


def load_server(
    target: Target, model: str | None, concurrency: int | None, options: Options, redactor: Redactor
) -> LoadResult:
    profile, workload, timeouts = options
    concurrency = concurrency or (OPEN_LOOP_CONCURRENCY if workload.is_open_loop else 1)
    allow_open_files(concurrency)
    model = model or profile.model_id
    if model is None:
        listed = control.model_ids(control.call(target, "/v1/models", timeout_s=min(10, timeouts.stall)))
        model = listed[0] if listed else "default"
    client = Client(target, profile, model, workload, timeouts)
    first = client.probe(timeouts.stall)
    detail = redactor.text(first.detail)
    if first.fault is Fault.NO_CONNECTION:
        trust = ", or name its certificate in SSL_CERT_FILE" if "CERTIFICATE" in detail else ""
        raise RunnerError(
            f"{target.url()} cannot be reached ({detail}); check the URL and that the server is up{trust}"
        )
    if first.status in (401, 403):
        raise RunnerError(
            f"{target.url()} refuses the request ({detail}); give its key with --api-key or HOTFIRE_API_KEY"
        )
    if client.pooled:
        client.find_limit(control.stated_limit(target, profile.context.routes, model), can_take_harm=False)
    return client.load(concurrency, Path())
