"""Says how a version's answers differ from its baseline's."""

from hotfire.common.text import excerpt
from hotfire.features.probes.answers.agreement import Agreement
from hotfire.features.probes.answers.degenerate import in_answers, in_load, more_degenerate
from hotfire.features.probes.answers.further.losses import FurtherComparison
from hotfire.features.probes.answers.pairs import AnswerPair, said
from hotfire.features.probes.answers.pooled_changes import moved_embeddings, moved_scores
from hotfire.features.probes.answers.questions import ANSWER_TOKENS
from hotfire.matrix.settings import TASKS
from hotfire.records.probes import AskMode
from hotfire.records.record import Record


def answer_differences(agreement: Agreement, record: Record, baseline: Record) -> list[str]:
    """A sentence for each way in which a version's answers are worse than its baseline's."""
    now, before = record.probing, baseline.probing
    if not (now and before):
        return []
    found: list[str] = []
    if record.load and baseline.load:
        found += more_degenerate(in_load(record.load), in_load(baseline.load), "responses of the load")
    found = found or list(more_degenerate(in_answers(now.answers), in_answers(before.answers), "answers"))
    if difference := agreement.difference:
        found += [difference.what, describe_pair(difference.pairs[0], baseline.cell.version)]
    found += [moved.what for moved in (moved_embeddings(record, baseline), moved_scores(record, baseline)) if moved]
    return _as_sentences(found)


def describe_loss(
    differences: list[str], further: FurtherComparison, record: Record, baseline: Record
) -> tuple[str, str] | None:
    """The kind of failure and its message, if the version's answers are worse in any way."""
    losses, old, found = further.losses(), baseline.cell.version, list(differences)
    # What changes every answer changes the further ones too. Only the tasks then add something.
    shown = {part: loss for part, loss in losses.items() if part == TASKS or not differences}
    for loss in shown.values():
        found += [loss.what, *(describe_pair(pair, old) for pair in loss.pairs[:1] if not differences)]
    if not found:
        return None
    if not differences:
        found.append(f"to accept that, set probes.skip: [{', '.join(shown)}]")
    kind = "" if differences else next(iter(shown))
    if record.pooled:
        kind = "embeddings" if moved_embeddings(record, baseline) else "rerank"
    return kind, f"{record.cell.title} does not answer as {old} does: {'. '.join(_as_sentences(found))}"


def _as_sentences(found: list[str]) -> list[str]:
    return [*found[:1], *(sentence[0].upper() + sentence[1:] for sentence in found[1:])]


def describe_pair(pair: AnswerPair, baseline_name: str) -> str:
    """The prompt, both answers, and where they part."""
    # Of a long answer, the part where they go apart.
    start = max(0, (pair.common_characters or 0) - 80)
    old, new = ("..." * bool(start) + excerpt(said(each)[start:], 160) for each in (pair.baseline, pair.candidate))
    asked = f'To "{excerpt(pair.candidate.prompt, 200)}" {baseline_name} says "{old}"'
    if pair.candidate.problem:
        return f"{asked}, and now {pair.candidate.problem}"
    if pair.candidate.mode is AskMode.TASK:
        return f'{asked}, and this version "{new}"'
    if pair.common_characters is None:
        return f"{asked}, and this version the same words"
    common = said(pair.baseline)[: pair.common_characters]
    place = f'after "{excerpt(common[-30:])}"' if common else "at once"
    if pair.parting and pair.parting >= ANSWER_TOKENS:
        place = f"at token {pair.parting + 1}, {place}"
    margin = f", by a margin of {pair.margin:.1f}" if pair.parting is not None else ""
    return f'{asked}, and this version "{new}". They part {place}{margin}'
