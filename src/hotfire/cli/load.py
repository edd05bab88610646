import os

import click

from hotfire.cli.options import json_option, print_json
from hotfire.common.vocabulary import ExitCode


@click.command()
@click.argument("url")
@click.option("--model", metavar="M", help="Default: the first that the server lists.")
@click.option("--endpoint", metavar="E", help="completions (the default), chat, embeddings or rerank.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 65_536),
    metavar="N",
    help="Streams open at once. Default: 1, and with --rate or --replay at most 256.",
)
@click.option("--requests", metavar="N", help="Default: twice the concurrency, and at least 8.")
@click.option("--duration", metavar="TIME", help="Keep going for this long, in place of --requests.")
@click.option("--prompt-tokens", metavar="N", help="A length or a range, as in 100-500. Default: 256.")
@click.option("--max-tokens", metavar="N", help="A length or a range. Default: 128.")
@click.option("--prefix", metavar="KIND", help="unique (the default) or shared.")
@click.option("--prompts", metavar="FILE", help="Your own requests: text, a data set, a batch file, a log or a trace.")
@click.option("--markers", metavar="BOOL", help="false sends them untouched.")
@click.option("--rate", metavar="N", help="Send this many requests a second, answered or not.")
@click.option("--burstiness", metavar="N", help="With --rate: 1 (the default) is Poisson, and less gives bursts.")
@click.option("--replay", metavar="SPEED", help="Send at the file's own times, this many times as fast.")
@click.option("--turns", metavar="N", help="Conversations of this many turns.")
@click.option("--stream", metavar="BOOL", help="false asks for each response in one piece.")
@click.option("--images", metavar="N", help="Pictures in each request.")
@click.option("--disconnect", metavar="SHARE", help="Share of clients that hang up.")
@click.option("--body", metavar="JSON", help="More request fields.")
@click.option("--seed", metavar="N", help="Another seed gives other prompts.")
@click.option("--stall", metavar="TIME", help="Give up when no stream has had a token for this long. Default: 2m.")
@click.option("--timeout", metavar="TIME", help="Give up on a request after this long. Default: 30m.")
@click.option(
    "--engine",
    metavar="NAME",
    default="openai",
    help="Its profile, to force lengths and allow for its quirks.",
)
@click.option("--engine-version", metavar="V", default="newest", help="The release whose profile applies.")
@click.option("--api-key", metavar="KEY", help="Default: HOTFIRE_API_KEY, or else OPENAI_API_KEY.")
@json_option
def load(
    url: str,
    model: str | None,
    concurrency: int | None,
    stall: str | None,
    timeout: str | None,
    engine: str,
    engine_version: str,
    api_key: str | None,
    as_json: bool,
    **workload: str | None,
) -> int:
    """Load a running server, and judge every response."""
    import msgspec

    from hotfire.commands.load import load_server, read_options
    from hotfire.common.redaction import Redactor
    from hotfire.load.target import Target
    from hotfire.report.load import load_as_text

    api_key = api_key or os.environ.get("HOTFIRE_API_KEY") or os.environ.get("OPENAI_API_KEY")
    redactor = Redactor([api_key or ""])
    workload["endpoint"] = workload["endpoint"] or ("chat" if "/chat/completions" in url else None)
    options = read_options(engine, engine_version, workload, {"stall": stall, "request": timeout})
    result = load_server(Target.from_url(url, api_key), model, concurrency, options, redactor)
    if as_json:
        print_json(
            redactor.json({name: value for name, value in msgspec.structs.asdict(result).items() if name != "bars"})
        )
    else:
        click.echo(redactor.text(load_as_text(result)))
    return ExitCode.FAILED if result.broken or result.unsent or result.crossed_markers else ExitCode.PASSED
