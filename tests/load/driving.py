from hotfire.commands.load import load_server, read_options
from hotfire.common.redaction import Redactor
from hotfire.load.target import Target
from tests.doubles.scripted import serving


def load(url, concurrency=1, engine="openai", release="newest", stall="20", timeout=None, **workload):
    workload = {"requests": 2, "prompt_tokens": 64, "max_tokens": 20} | workload
    flags = {key: None if value is None else str(value) for key, value in workload.items()}
    options = read_options(engine, release, flags, {"stall": stall, "request": timeout})
    result = load_server(Target.from_url(url), None, concurrency, options, Redactor())
    assert result.sent == result.complete + result.hung_up + result.broken, "every request is accounted for"
    return result


def load_script(script, **options):
    with serving(script) as server:
        return load(server.url, **options)
