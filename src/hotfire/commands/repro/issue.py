"""The text of an issue for the engine's maintainers. It names no path of the reporter's."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from hotfire.common.files import cache_dir
from hotfire.common.vocabulary import Verdict
from hotfire.features.stress.sentences import describe_wave
from hotfire.records.record import Record
from hotfire.records.results import CellResult, Results
from hotfire.records.searches import ExplainResult, differences_of
from hotfire.records.stress import Wave
from hotfire.report import story
from hotfire.report.excerpt import log_excerpt
from hotfire.report.markdown import as_block, as_text
from hotfire.report.page import facts_of
from hotfire.report.plan import describe_load

_MOST_LISTED = 40
_LONGEST_TITLE = 140
_PATH = re.compile(r"(?<![\w.:/}\"$-])/[^\s'\":,;=]+")
# What is here belongs to the system or to an image, and tells nothing of the reporter.
_PUBLIC = re.compile(r"/(usr|bin|lib|lib64|dev|proc|sys|hub|hotfire|v1)(/|$)")


def issue_text(
    result: CellResult,
    results: Results,
    record: Record,
    files: Mapping[str, str],
    source: Path,
    explained: ExplainResult | None,
    wave: Wave | None,
) -> str:
    """`wave` is the smallest that failed, where the requests are those of the stress."""
    baseline = next((cell for cell in results.cells if cell.id == result.baseline), None)
    first, *others = story.sentences(result, results) or [f"{record.cell.title} passed"]
    title = first if len(first) <= _LONGEST_TITLE else first.partition(": ")[0]
    is_private = record.cell.settings.workload.is_private
    log = log_excerpt(source / result.log, result.log_line, before=25) if result.log and not is_private else []
    hide = _Hider(record, source)
    parts = [
        f"# {as_text(hide(title))}",
        "## Expected",
        as_text(_expected(baseline, record, wave)),
        "## Seen",
        *(as_text(hide(sentence)) for sentence in (first, *others)),
        *(
            as_text(hide(f"{name.capitalize()}: {text}"))
            for name, text in story.details(result)
            if name not in ("advice", "known")
        ),
        *_workaround(explained, hide),
        "## To reproduce",
        *_steps(record, baseline, wave, files, hide),
        *_changes(result, baseline, explained),
        "## Environment",
        "\n".join(
            f"- {name}: {as_text(hide(text))}" for name, text in facts_of(result) if name not in ("command", "packages")
        ),
        *(
            ["## Log", "All of it is in `engine.log`.", as_block(hide("\n".join(text for _, text in log)))]
            if log
            else []
        ),
    ]
    return "\n\n".join(parts) + "\n"


class _Hider:
    """Shortens each path under a folder of the reporter's to its last part."""

    def __init__(self, record: Record, source: Path) -> None:
        cell, environment = record.cell, record.environment
        given = (
            *cell.settings.docker.volumes,
            cell.model,
            cell.settings.workload.prompts or "",
            *cell.settings.pip,
            *cell.settings.pip_args,
        )
        started = () if environment.image else (*environment.command, *environment.env.values())
        paths = [each for text in (*given, *started) for each in _PATH.findall(text)[:1]]
        folders = [
            cell.folder,
            str(source.absolute()),
            str(cache_dir()),
            os.environ.get("HOME", "/home"),
            "/home",
            "/Users",
        ]
        self._private = [
            Path(each) for each in (*folders, *(str(Path(path).parent) for path in paths), *paths) if Path(each).name
        ]

    def __call__(self, text: str) -> str:
        def shortened(found: re.Match[str]) -> str:
            is_private = not _PUBLIC.match(found[0]) and any(map(Path(found[0]).is_relative_to, self._private))
            _, in_a_package, rest = found[0].rpartition("site-packages/")
            return f".../{rest if in_a_package else Path(rest).name}" if is_private else found[0]

        return _PATH.sub(shortened, text)


def _expected(baseline: CellResult | None, record: Record, wave: Wave | None) -> str:
    if baseline and wave:
        return f"{record.cell.title} bears {describe_wave(wave)}, as {baseline.version} does."
    if baseline and baseline.verdict is Verdict.PASS:
        done = f"{baseline.requests.complete} of {baseline.requests.sent} responses complete"
        return f"{record.cell.title} serves this load as {baseline.version} does: {done}, and every check passes."
    return f"{record.cell.title} starts, and completes every response within its limits."


def _workaround(explained: ExplainResult | None, hide: _Hider) -> Iterator[str]:
    if explained:
        yield "## Workaround"
        yield as_block(hide(explained.answer))
        if explained.workaround and explained.workaround.costs:
            yield as_text(f"It runs with {'; '.join(explained.workaround.costs)}.")


def _steps(
    record: Record, baseline: CellResult | None, wave: Wave | None, files: Mapping[str, str], hide: _Hider
) -> Iterator[str]:
    cell = record.cell
    paths = dict.fromkeys(re.findall(r'(?m)^{"path": "([^"]+)"', files["requests.jsonl"]))
    started = "The image and its arguments" if cell.settings.image else "The engine's command"
    load = describe_wave(wave) if wave else describe_load(cell)
    yield f"The load: {as_text(hide(load))}, sent to `{'` and `'.join(paths)}`. {started}:"
    yield as_block(
        hide(shlex.join([*filter(None, [cell.settings.image]), *record.environment.command]))
        or "(it was already running)",
        "sh",
    )
    yield "With the attached folder:"
    yield as_block("./start-engine.sh &\npython3 send_requests.py  # exits 1 if a response is broken", "sh")
    if baseline and "start-baseline.sh" in files:
        yield f"`start-baseline.sh` starts {as_text(baseline.version)} in the same way, for comparison."
    if wave:
        yield "It sends the requests in waves, the smallest that failed first, and stops at one that fails."
        yield "For memory or stuck requests the script may exit 0: watch the figure named above while it runs."
    elif record.load and (kept := files["requests.jsonl"].count("\n")) < record.load.sent:
        yield f"`requests.jsonl` holds only the first {kept:,} of the {record.load.sent:,} requests that were sent."
    if "probes.json" in files:
        yield "After the load it sends the requests in `probes.json`, and exits 1 if they fail again."
    elif record.served_whole_load and not wave:
        yield "Every response is complete, so the script exits 0: watch the figure named above while it runs."
    if cell.settings.workload.is_private and not wave:
        yield "The prompts are private: `requests.jsonl` holds them, so read it before sharing."
    if cell.settings.simulate_card_size:
        yield "Only a part of the GPU was left free, to act as a smaller one; use such a GPU."
    if cell.profile.weights == "ollama":
        yield "Give Ollama the model first, with `ollama pull` or `ollama create`."


def _changes(result: CellResult, baseline: CellResult | None, explained: ExplainResult | None) -> Iterator[str]:
    if baseline is None:
        return
    good, bad = baseline.environment, result.environment
    settings = [each for each in differences_of(good.settings, bad.settings) if each.bad is not None and good.settings]
    packages = explained.packages if explained else differences_of(good.packages, bad.packages)
    lists = {"Settings": settings, "Packages": packages}
    if lines := [f"- {name}: {as_text(story.listed(found, _MOST_LISTED))}" for name, found in lists.items() if found]:
        yield f"## From {as_text(baseline.version)} to {as_text(result.version)}"
        yield "\n".join(lines)
