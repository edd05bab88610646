"""Says how a version's answers differ from its baseline's."""

from hotfire.common.text import excerpt
from hotfire.features.probes.answers.agreement import Agreement
from hotfire.features.probes.answers.degenerate import in_answers, in_load, more_degenerate, moved_embeddings
from hotfire.features.probes.answers.pairs import AnswerPair, said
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
    if embeddings := moved_embeddings(now.embeddings, before.embeddings):
        found.append(embeddings)
    return [found[0], *(sentence[0].upper() + sentence[1:] for sentence in found[1:])] if found else []


def describe_pair(pair: AnswerPair, baseline_name: str) -> str:
    """The prompt, both answers, and where they part."""
    old, new = (excerpt(said(answer), 160) for answer in (pair.baseline, pair.candidate))
    asked = f'To "{excerpt(pair.candidate.prompt, 200)}" {baseline_name} says "{old}"'
    if pair.candidate.problem:
        return f"{asked}, and now {pair.candidate.problem}"
    if pair.common_characters is None:
        return f"{asked}, and this version the same words"
    common = said(pair.baseline)[: pair.common_characters]
    place = f'after "{excerpt(common[-30:])}"' if common else "at once"
    margin = f", by a margin of {pair.margin:.1f}" if pair.parting is not None else ""
    return f'{asked}, and this version "{new}". They part {place}{margin}'
