import click


@click.command()
@click.option("--prune", is_flag=True, help="Also remove the images and environments that hotfire made.")
@click.option("--namespace", metavar="NAME", help="Also look for other hosts' pods in this Kubernetes namespace.")
@click.option("--context", metavar="NAME", help="Also look for other hosts' pods in this context of the kubeconfig.")
def clean(prune: bool, namespace: str | None, context: str | None) -> None:
    """Remove what dead runs left behind. Never touches a live run, or what hotfire did not start."""
    from hotfire.commands.clean import clean_up

    removed, notes = clean_up(prune=prune, context=context, namespace=namespace)
    click.echo(
        "\n".join([*(f"removed {name}" for name in removed), *notes]) if removed or notes else "nothing to remove"
    )
