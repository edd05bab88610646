"""What the decision rests on, and what it does not cover."""

from collections.abc import Iterator, Sequence

from hotfire.common.text import counted, excerpt, in_a_row
from hotfire.common.vocabulary import StressStep, Verdict
from hotfire.decision.wording import words_for
from hotfire.features.probes.api.catalog import shipped_probes
from hotfire.matrix.cell import Cell
from hotfire.records.results import CellResult, Results

_MOST_DIGESTS = 6


def circumstances(results: Results) -> list[str]:
    """When and on what it ran, and what exactly each version was."""
    cells = results.cells
    gpus = (
        f"{len(cell.memory.gpus)} x {cell.memory.gpus[0].name} (driver {cell.environment.driver})"
        for cell in cells
        if cell.memory.gpus
    )
    processors = (
        f"{cell.environment.cpu} with {cell.environment.cpu_count} cores"
        for cell in cells
        if cell.environment.cpu and not cell.memory.gpus
    )
    when = f" on {results.started_at[:16].replace('T', ' at ')} UTC" if results.started_at else ""
    where = f", on {hardware}" if (hardware := in_a_row([*gpus, *processors])) else ""
    digests = {
        cell.version: digest[:19]
        for cell in cells
        if (digest := cell.environment.image_digest or cell.environment.source_id)
    }
    named = in_a_row(f"{digest} for {version}" for version, digest in list(digests.items())[:_MOST_DIGESTS])
    return [f"Tested{when}{where}."] * bool(when or where) + [f"The digests are {named}."] * bool(named)


def not_checked(results: Results, cells: Sequence[Cell]) -> Iterator[str]:
    """Each thing that the decision does not cover, with the setting that would cover it."""
    baselines, planned = {cell.baseline for cell in results.cells}, {cell.id: cell for cell in cells}
    # Where an engine has failed, most checks skip for that alone.
    tested = [
        cell
        for cell in results.cells
        if cell.id not in baselines and not cell.trouble and not cell.failure and not cell.requests.faults
    ]
    stressed = [cell.stress for cell in tested if cell.stress]
    is_soaked = any(StressStep.SOAK in (*stress.held_steps, *stress.failed_steps) for stress in stressed)
    for name in dict.fromkeys(name for cell in tested for name in cell.checks if not (name == "leak" and is_soaked)):
        checks = [cell.checks[name] for cell in tested if name in cell.checks]
        if all(check.verdict is Verdict.SKIP for check in checks):
            words, reasons = words_for(name), checks[0].message.rstrip(".").split("; ")
            why = excerpt("; ".join(each for each in reasons if not each.endswith("is not set")), 200)
            # Some reasons bring their own fix, and some have none.
            fix = "" if "at a url" in why or "; " in why else words.fix
            yield words.topic + (f", since {why}" if why else "") + (f": {fix}" if fix else "")
    yield from _of_the_api(tested)
    if tested and not any(planned[cell.id].settings.workload.prompts for cell in tested):
        yield "your own requests: set workload.prompts to a log or a data set"
    yield from dict.fromkeys(gap for stress in stressed if not stress.failed_steps for gap in stress.gaps)
    if tested and not stressed and not any(planned[cell.id].settings.workload.is_open_loop for cell in tested):
        most = max(cell.concurrency for cell in results.cells)
        yield f"more than {counted(most, 'stream')} at once: raise concurrency"


def _of_the_api(cells: Sequence[CellResult]) -> Iterator[str]:
    # A version that has lost a feature is not sent the probes that build on it.
    cells = [cell for cell in cells if cell.verdict is not Verdict.FAIL or cell.known]
    names = list(dict.fromkeys(name for cell in cells for name in cell.untested_probes))
    if refusal := next((cell.tools_refusal for cell in cells if cell.tools_refusal), None):
        yield f"tool calls, which the baseline refuses: {excerpt(refusal, 220)}"
        names = [name for name in names if not (name in shipped_probes() and "tool" in name)]
    if names:
        yield f"the API probes {', '.join(names)}: report.html says why"
