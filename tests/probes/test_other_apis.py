"""The chat APIs beside chat completions, and the evidence that a report gives for the probes."""

import re

import pytest

from tests.probes.talking import KEYS, having
from tests.project import failed, scenarios

pytestmark = pytest.mark.in_memory

PROBES_ALONE = KEYS | {"probes": {"skip": ["answers"]}, "limits": {"speed_starts": 0}}
# The trait, and words of the message.
FAULTS = {
    "no_end": ("responses never end", "responses_stream: it has no finish reason"),
    "no_id": ("no call_id", "responses_tool: a tool call has no id"),
    "no_usage": ("no usage in responses", "usage.input_tokens is gone (/v1/responses)"),
    "cut_item": ("an item's arguments are cut", "a finished tool call's arguments are not JSON"),
    "no_count": ("no usage in messages", "usage.output_tokens is gone (/v1/messages streamed)"),
    "short": ("messages lose a word", "messages_stream: it streams"),
    "text": ("ollama's arguments as text", "ollama_tool: the text of a call's arguments does not fit"),
}


@pytest.fixture(scope="module")
def run(module_project):
    faults = {name: having("every API", trait) for name, (trait, _) in FAULTS.items()}
    versions = scenarios(old=having("every API"), same=having("every API", "adds a field"), chat_only="", **faults)
    return module_project.run(versions=versions, **PROBES_ALONE)


def fates_in(run, version):
    """From the page: each probe's fate, and the text of that cell's table."""
    page = (run.out / "report.html").read_text()
    table = page.partition(f'<div id="{version}-c4">')[2].partition('class="probes">')[2].partition("</table>")[0]
    return dict(re.findall(r"<code>(\w+)</code></th>\s*<td>.*?</b> ([\w ]+)</span>", table)), table


def test_a_server_with_every_api_passes_every_probe_and_the_headline_names_them(run):
    assert (run.cell("same")["verdict"], set(fates_in(run, "same")[0].values())) == ("pass", {"kept"})
    assert "/v1/responses, /v1/messages and /api/chat" in run.results["headlines"][-1]["reach"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_of_one_api_fails(run, name):
    assert failed(run.cell(name)) == {"api"}
    assert FAULTS[name][1] in run.cell(name)["checks"]["api"]["message"]


def test_a_loss_shows_the_request_and_both_responses_and_not_the_shutdown_log(run):
    fates, table = fates_in(run, "chat_only")
    assert (fates["messages"], fates["ollama_chat_stream"], fates["chat"]) == ("lost", "lost", "kept")
    first = table.partition("</tr>")[0]
    shown = ("POST /v1/responses", "Say hello.", "<dt>old</dt><dd>HTTP 200", "<dt>chat_only</dt><dd>HTTP 404")
    assert [words for words in shown if words not in first] == []
    assert "The end of the log" not in (run.out / "report.html").read_text()


def test_what_the_baseline_lacks_is_said_to_be_untested(project):
    versions = scenarios(old=having("no tool parser"), new=having("no tool parser", "adds a field"))
    run = project.run(versions=versions, **PROBES_ALONE)
    fates, table = fates_in(run, "new")
    assert (run.code, fates["tool_auto"], fates["responses"]) == (0, "never tested", "never tested"), run
    assert "the baseline has no such route" in table
    said = " ".join(run.stdout.split())
    assert re.search("tool calls, which the baseline refuses: .*--tool-call-parser", said), run
    assert "the API probes responses, responses_stream," in said


def test_probes_that_build_on_one_which_the_model_never_passes_are_listed_too(project):
    run = project.run(
        versions=scenarios(old=having("no calls"), new=having("no calls", "adds a field")), **PROBES_ALONE
    )
    assert {"tool_required", "tool_auto", "tool_nested"} <= set(run.cell("new")["untested_probes"])
    assert "does not pass the probe that it builds on" in fates_in(run, "new")[1]
