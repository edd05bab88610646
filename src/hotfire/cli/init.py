import os
import sys
from pathlib import Path

import click


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".", metavar="[DIR]")
@click.option("--engine", metavar="NAME", help="The engine. Default: the one that --from runs, or else vllm.")
@click.option(
    "--from",
    "files",
    multiple=True,
    metavar="FILE",
    help="Your compose file, script, unit, Dockerfile, manifest or Helm values. Repeat it as you would -f.",
)
@click.option(
    "--versions", metavar="A,B", help="The versions to compare, oldest first. Without it, init lists newer ones."
)
@click.option("--model", metavar="NAME", help="The model, if the file does not name it.")
@click.option("--service", metavar="NAME", help="With --from: the engine's, where the file holds several.")
@click.option("--env-file", metavar="FILE", help="With --from: the one that you give docker compose.")
@click.option("--chart", metavar="CHART", help="With --from: the chart, for values that are not beside it.")
@click.option("--release", metavar="NAME", help="With --from: the name of the Helm release.")
@click.option("--args", metavar="WORDS", help="With --from: the arguments that you give the script.")
@click.option("--kubernetes", is_flag=True, help="Run each engine as a pod, and the workflows on ARC's runners.")
@click.option("--amd", is_flag=True, help="With --from: its GPUs are AMD's, and the file does not say so.")
@click.option("--prompts", type=click.Path(path_type=Path), metavar="FILE", help="With --from: your own requests.")
@click.option("--no-workflows", is_flag=True, help="Write nothing in .github.")
def init(
    folder: Path,
    engine: str | None,
    files: tuple[str, ...],
    versions: str | None,
    model: str | None,
    service: str | None,
    env_file: str | None,
    chart: str | None,
    release: str | None,
    args: str | None,
    kubernetes: bool,
    amd: bool,
    prompts: Path | None,
    no_workflows: bool,
) -> None:
    """Write a commented matrix and the GitHub workflows into a repository. Overwrites nothing."""
    from hotfire.commands.init import lacks_a_model, matrix_for, needs_chat, scaffold, sources_of
    from hotfire.commands.newer import advice_on_versions
    from hotfire.common.text import inert
    from hotfire.deployment.read import DeploymentKey
    from hotfire.deployment.server import OfTheMatrix

    if not files and (service or env_file or chart or release or args or amd or prompts):
        raise click.UsageError(
            "--service, --env-file, --chart, --release, --args, --amd and --prompts go with --from FILE"
        )
    keys: dict[str, object] = {}
    names = [name.strip() for name in versions.split(",")] if versions else []
    server, notes = None, []
    is_new = not (folder / "hotfire.yaml").exists()
    if files:
        keys, server = matrix_for(
            DeploymentKey(files, service, env_file, chart, release, _words(args)),
            OfTheMatrix(engine, is_for_amd=amd, runs_as_pods=kubernetes),
            folder,
        )
    if server and is_new and (sources := sources_of(server)):
        question = f"Where should versions of {server.engine} come from?"
        key = _ask(question, next(iter(sources)), click.Choice(list(sources))) if len(sources) > 1 else "image"
        keys[key] = sources[key]
        notes.append(f"Versions come from {key}: {sources[key]}. For a build of your own, see docs/deployment.md.")
        # Both sources take a bare number.
        names = [name.lstrip("bv") for name in names]
    if server and is_new and lacks_a_model(server) and not model:
        model = _ask(f"Which model does {server.engine} serve?", "")
        notes += [] if model else ["The file names no model: add models: [NAME] to hotfire.yaml."]
    if server and is_new and server.container.is_of_a_pod and not kubernetes:
        notes.append(
            "It will run in Docker here. To run it in your cluster, add kubernetes: true, or give --kubernetes."
        )
    keys |= {"kubernetes": True} if kubernetes else {}
    keys |= {"versions": names} if names else {}
    keys |= {"models": [model]} if model else {}
    workload = {"prompts": os.path.relpath(prompts, folder)} if prompts else {}
    workload |= {"endpoint": "chat"} if server and needs_chat(server, names) else {}
    keys |= {"workload": workload} if workload else {}

    for path, is_written in scaffold(folder, engine or "vllm", keys, workflows=not no_workflows):
        click.echo(f"wrote {path}" if is_written else f"kept {path}, which was already there")
    if server and is_new and not names:
        notes += advice_on_versions(folder / "hotfire.yaml", server.container.release)
    for note in notes:
        click.echo(inert(note))
    first = "see what was taken with hotfire plan hotfire.yaml" if files else "edit hotfire.yaml"
    click.echo(f"Next: {first}, then run hotfire doctor hotfire.yaml and hotfire run hotfire.yaml --gate")


def _words(args: str | None) -> tuple[str, ...]:
    from hotfire.common.shell_words import split_words

    try:
        return tuple(split_words(args or ""))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--args") from None


def _ask(question: str, default: str, choices: "click.Choice[str] | None" = None) -> str:
    """Away from a terminal, the default."""
    return str(click.prompt(question, default, type=choices)) if sys.stdin.isatty() else default
