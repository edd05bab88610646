"""Decides whether a version's greedy answers agree with its baseline's, and says how they do not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hotfire.common.chance import binomial_tail
from hotfire.common.text import counted, excerpt
from hotfire.features.probes.answers.noise import LEAST_DRIFT_LIMIT, Noise, mean_drift, noise_of
from hotfire.features.probes.answers.pairs import AnswerPair, by_prompt, compare, shortfall, spelt_apart
from hotfire.records.probes import Answer, AskMode
from hotfire.records.record import Record

# Past this limit, faults hide in the baseline's own noise.
_USELESS_DRIFT_LIMIT = 1.5
# As multiples of the limit: the drift that fails one answer alone, and a margin that is no near tie.
_LONE_DRIFT, _WIDE_MARGIN = 5, 5
# And that of one route. Completions are the noisier, since a model is less sure of itself without its template.
_ROUTE_DRIFT = 1.5
# Among hundreds of tokens, a few of a mixture of experts move far.
_WIDE_MARGIN_IF_LENGTHY = 12
_CLEAR_SHORTFALL = 0.05
_FEWEST_PAIRS = 3
_UNLIKELY = 0.001
# Without logprobs: what counts as parting at once, and the least shares of healthy answers that part so, and at all.
_AT_ONCE_CHARACTERS = 8
_AT_ONCE_SHARE, _PARTING_SHARE, _PARTING_SHARE_IF_EXACT = 0.15, 0.5, 0.3

_FIRST_MODES = (AskMode.ALONE, AskMode.WARM, AskMode.CROWD, AskMode.LONG)
_HOW = {
    AskMode.ALONE: "when asked alone",
    AskMode.WARM: "from a warm cache",
    AskMode.CROWD: "among other streams",
    AskMode.LONG: "behind a long prompt",
    AskMode.IMAGE: "when asked about an image",
    AskMode.LENGTHY: "in long answers",
    AskMode.UNTHINKING: "with thinking off",
}


class Disagreement(NamedTuple):
    what: str
    # The answers that show it, the clearest first.
    pairs: Sequence[AnswerPair] = ()


@dataclass(frozen=True)
class Agreement:
    compared: int
    difference: Disagreement | None = None
    # Why the test was weaker than it could be.
    caveats: tuple[str, ...] = ()
    # The baseline disagrees with itself so much that agreeing with it shows nothing.
    is_too_noisy: bool = False


def judge_answers(candidate: Sequence[Answer], baseline: Sequence[Answer], drift_limit: float | None) -> Agreement:
    """With the noise that these answers of the baseline's show."""
    return judge_within(Noise(baseline, drift_limit), candidate, baseline)


def agreement_of(record: Record, baseline: Record) -> Agreement:
    """With all that the baseline's record shows of its noise."""
    now, before = (each.probing.answers if each.probing else () for each in (record, baseline))
    return judge_within(noise_of(baseline, record.cell.limits.answer_drift), now, before)


def judge_within(noise: Noise, candidate: Sequence[Answer], baseline: Sequence[Answer]) -> Agreement:
    return _AnswerComparison(candidate, baseline, noise).conclude()


def _share(pairs: Sequence[AnswerPair], has: Callable[[AnswerPair], bool], at_least: float) -> float:
    return max(at_least, sum(map(has, pairs)) / max(len(pairs), 1))


def _each_prompt_once(pairs: Iterable[AnswerPair]) -> list[AnswerPair]:
    return list({pair.candidate.asked: pair for pair in pairs}.values())


class _AnswerComparison:
    def __init__(self, candidate: Sequence[Answer], baseline: Sequence[Answer], noise: Noise) -> None:
        known = by_prompt(baseline)
        failed = {(answer.asked, answer.mode) for answer in baseline if answer.problem}
        asked = [answer for answer in candidate if answer.asked in known and (answer.asked, answer.mode) not in failed]
        self._refused = [AnswerPair(known[each.asked][0], each, 0) for each in asked if each.problem]
        # Agreeing with any answer of the baseline's will do, so that mending one mode is no failure.
        self._pairs = [
            min((compare(old, each) for old in known[each.asked]), key=self._distance)
            for each in asked
            if not each.problem
        ]
        self._own, self._limit, self._given_limit = noise.pairs, noise.limit, noise.given_limit
        self._is_of_first_modes = all(answer.mode in _FIRST_MODES for answer in candidate)
        # Healthy answers that are this long mostly part somewhere.
        self._are_lengthy = any(answer.mode in (AskMode.LENGTHY, AskMode.IMAGE) for answer in candidate)
        with_logprobs = sum(pair.drift is not None for pair in self._pairs)
        self._by_text = [pair for pair in self._pairs if pair.drift is None]
        self._has_logprobs = with_logprobs >= _FEWEST_PAIRS

    @staticmethod
    def _distance(pair: AnswerPair) -> tuple[bool, float]:
        return pair.common_characters is not None, pair.drift or -(pair.common_characters or 0)

    def conclude(self) -> Agreement:
        finders = (
            self._refusals,
            self._drifted,
            self._sampled,
            self._parted_widely,
            self._misspelt,
            self._parted_early,
        )
        difference = next((finding for find in finders if (finding := find())), None)
        if difference and self._is_of_first_modes and (why := self._changed_prompts()):
            difference = Disagreement(f"{why}, and {difference.what}", difference.pairs)
        is_too_noisy = self._given_limit is None and self._limit(AskMode.ALONE) > _USELESS_DRIFT_LIMIT
        is_too_noisy |= not self._has_logprobs and _share(self._own, _parts_at_once, 0) > 0.5
        # Close agreement says something however noisy the baseline is.
        alone = [pair for pair in self._pairs if pair.candidate.mode is AskMode.ALONE]
        is_too_noisy &= mean_drift(alone) > LEAST_DRIFT_LIMIT or _share(alone, _parts_at_once, 0) > _AT_ONCE_SHARE
        return Agreement(len(self._pairs) + len(self._refused), difference, tuple(self._caveats()), is_too_noisy)

    def _caveats(self) -> Iterator[str]:
        if not self._has_logprobs:
            yield "the answers were compared without logprobs, by their text alone, which is a weaker test"
        if why := self._changed_prompts():
            yield why

    def _by_mode(self, pairs: Sequence[AnswerPair]) -> Iterator[tuple[AskMode, list[AnswerPair]]]:
        for mode in AskMode:
            if len(own := [pair for pair in pairs if pair.candidate.mode is mode]) >= _FEWEST_PAIRS:
                yield mode, own

    def _where(self, pairs: Sequence[AnswerPair]) -> str:
        """The modes that these came from, as the end of a sentence."""
        modes = [mode for mode in AskMode if any(pair.candidate.mode is mode for pair in pairs)]
        if modes[0] not in _FIRST_MODES:
            about = pairs[0].candidate.about
            return f"through the adapter {excerpt(about, 80)}" if modes[0] is AskMode.ADAPTER else _HOW[modes[0]]
        if len(modes) == len({pair.candidate.mode for pair in (*self._pairs, *self._refused)}):
            return "however it is asked"
        *first, last = (_HOW[mode] for mode in modes)
        return ("" if AskMode.ALONE in modes else "only ") + (f"{', '.join(first)} and {last}" if first else last)

    def _refusals(self) -> Disagreement | None:
        if not self._refused:
            return None
        return Disagreement(
            f"it fails {counted(len(self._refused), 'request')} {self._where(self._refused)}", self._refused
        )

    def _drifted(self) -> Disagreement | None:
        measured = [pair for pair in self._pairs if pair.drift is not None]
        drifted = [pair for mode, own in self._by_mode(measured) if mean_drift(own) > self._limit(mode) for pair in own]
        # A fault of one route, or of one script, is lost in the mean of a mode.
        for is_chat in () if drifted else (True, False):
            own = [pair for pair in measured if pair.candidate.is_chat is is_chat]
            if len(own) >= 2 * _FEWEST_PAIRS and mean_drift(own) > _ROUTE_DRIFT * max(map(self._limit, AskMode)):
                drifted += own
        drifted = drifted or [
            pair for pair in measured if mean_drift([pair]) > _LONE_DRIFT * self._limit(pair.candidate.mode)
        ]
        if not drifted:
            return None
        clearest = sorted(drifted, key=lambda pair: (pair.parting is None, -mean_drift([pair])))
        limit = min(self._limit(pair.candidate.mode) for pair in drifted)
        what = f"its logprobs move by {mean_drift(drifted):.2f} {self._where(drifted)}, where {limit:.2f} is allowed"
        return Disagreement(what, clearest)

    def _sampled(self) -> Disagreement | None:
        """Partings at which one version passes over its own likeliest token, as the other never does."""
        for own, other, who in (("candidate", "baseline", "it"), ("baseline", "candidate", "the baseline")):
            if any(
                shortfall(token) > _CLEAR_SHORTFALL for pair in self._pairs for token in getattr(pair, other).tokens
            ):
                continue
            passed_over = [
                pair
                for pair in self._pairs
                if pair.parting is not None
                if any(shortfall(token) > _CLEAR_SHORTFALL for token in getattr(pair, own).tokens[pair.parting :][:1])
            ]
            if len(_each_prompt_once(passed_over)) >= 2:
                how = f"at temperature 0 {who} does not pick the likeliest token"
                what = f"a sampler default has changed, such as a repeat penalty: {how}"
                return Disagreement(what, sorted(passed_over, key=lambda pair: -pair.margin))
        return None

    def _parted_widely(self) -> Disagreement | None:
        margin, share = (_WIDE_MARGIN_IF_LENGTHY, 0.002) if self._are_lengthy else (_WIDE_MARGIN, 0.01)

        def is_wide(pair: AnswerPair) -> bool:
            return pair.margin > margin * self._limit(pair.candidate.mode)

        # Behind a sampler that both have, a near tie is not one in the logprobs.
        has_sampler = any(shortfall(token) > _CLEAR_SHORTFALL for pair in self._pairs for token in pair.baseline.tokens)
        if not (wide := self._beyond_chance(self._pairs, is_wide, 0.2 if has_sampler else share)):
            return None
        why = "; a sampler default may have changed" if has_sampler else ""
        what = f"{counted(len(wide), 'answer')} part where the choice was no near tie, {self._where(wide)}{why}"
        return Disagreement(what, sorted(wide, key=lambda pair: -pair.margin))

    def _misspelt(self) -> Disagreement | None:
        """Answers with the baseline's tokens and another text."""
        wrong = [pair for pair in self._pairs if pair.drift is not None and pair.parting is None and spelt_apart(pair)]
        if len(_each_prompt_once(wrong)) < 2:
            return None
        old, new = spelt_apart(wrong[0]) or ("", "")
        return Disagreement(
            f"it turns the same tokens into another text {self._where(wrong)}: {new[:60]!r} for {old[:60]!r}", wrong
        )

    def _parted_early(self) -> Disagreement | None:
        pairs, is_meant_to_move = self._by_text, self._given_limit is not None
        if parted := self._beyond_chance(pairs, _parts_at_once, _PARTING_SHARE if is_meant_to_move else _AT_ONCE_SHARE):
            return Disagreement(
                f"{counted(len(parted), 'answer')} differ from their first word, {self._where(parted)}", parted
            )
        # Where every other mode gives the very same text, there is little noise to allow for.
        is_exact_elsewhere = len({pair.candidate.mode for pair in pairs if _parts(pair)}) == 1
        share = _PARTING_SHARE_IF_EXACT if is_exact_elsewhere else _PARTING_SHARE
        if not (is_meant_to_move or self._are_lengthy) and (parted := self._beyond_chance(pairs, _parts, share)):
            return Disagreement(f"{counted(len(parted), 'answer')} differ, {self._where(parted)}", parted)
        return None

    def _beyond_chance(
        self, pairs: Sequence[AnswerPair], has: Callable[[AnswerPair], bool], least_share: float
    ) -> list[AnswerPair]:
        """The pairs that have this, if one mode, or all prompts, have more of them than noise gives."""
        share = _share(self._own, has, least_share)

        def too_many(group: Sequence[AnswerPair]) -> bool:
            return binomial_tail(sum(map(has, group)), len(group), share) < _UNLIKELY

        found = [pair for _, own in self._by_mode(pairs) if too_many(own) for pair in own if has(pair)]
        if not found and too_many(_each_prompt_once(reversed(pairs))):
            return [pair for pair in pairs if has(pair)]
        # A smaller group shows the same fault without reaching the bar.
        mostly = [own for _, own in self._by_mode(pairs) if found and sum(map(has, own)) > len(own) / 2]
        return list(filter(has, (pair for own in mostly for pair in own))) or found

    def _changed_prompts(self) -> str | None:
        """Says so if most prompts have another number of tokens than they had."""
        changed = {}
        for is_chat in (False, True):
            own = (pair for pair in self._pairs if pair.candidate.is_chat is is_chat)
            counts = [
                (old, new)
                for pair in own
                if (old := pair.baseline.prompt_tokens) and (new := pair.candidate.prompt_tokens)
            ]
            differing = [(old, new) for old, new in counts if old != new]
            changed[is_chat] = differing[0] if len(differing) > len(counts) / 2 else None
        if not (example := changed[False] or changed[True]):
            return None
        what = "tokenizer or its start token" if changed[False] else "chat template"
        return f"the {what} has changed (a prompt of {example[0]} tokens now has {example[1]})"


def _parts(pair: AnswerPair) -> bool:
    return pair.common_characters is not None


def _parts_at_once(pair: AnswerPair) -> bool:
    return pair.common_characters is not None and pair.common_characters < _AT_ONCE_CHARACTERS
