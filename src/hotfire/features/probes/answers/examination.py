"""All that one engine is asked for `answers`, in its order."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from hotfire.common.files import fingerprint
from hotfire.common.progress import Activity
from hotfire.features.probes.answers.asking import Asker, SentLoad, streams_of
from hotfire.features.probes.answers.further.interview import MOST_STREAMS, Interview, Pace, Script
from hotfire.features.probes.answers.further.part import Subject
from hotfire.features.probes.answers.further.tasks import TOOL_PROBE
from hotfire.features.probes.answers.pooled_asking import embed_in_every_mode, embed_one_by_one, rank_in_every_mode
from hotfire.features.probes.answers.questions import shipped_prompts
from hotfire.features.probes.session import Session
from hotfire.launch.trial_state import TrialState
from hotfire.load import pooled
from hotfire.load.adapters import ADAPTER_ROUTES, adapters_of
from hotfire.matrix.settings import ADAPTERS
from hotfire.records.load import TokenRule
from hotfire.records.probes import Answer, Further, Probing
from hotfire.records.record import Record


class Examination:
    """It keeps what comes as it comes, since the engine may die or the time run out.

    `records` are those of the cells that the engine has served.
    """

    def __init__(
        self, state: TrialState, session: Session, records: Sequence[Record], *, with_logprobs: bool, found: Probing
    ) -> None:
        self._state = state
        self._session = session
        self._records = records
        self._widest = max(records, key=lambda record: streams_of(record.cell))
        self._rule = next((record.load.sized_by for record in records if record.load), TokenRule())
        self._asker = Asker(session, with_logprobs=with_logprobs, earlier=found.answers)
        self._prompts = shipped_prompts()
        self._found = found
        self._answers = {record.cell.id: list(found.answers) for record in records}
        # The further part that is being asked.
        self.running: str | None = None

    def found_for(self, cell_id: str) -> Probing:
        return replace(self._found, answers=tuple(self._answers[cell_id]))

    def ask_all(self) -> None:
        if self._state.client.pooled:
            self._ask_pooled()
            return
        loads = [SentLoad(record.cell, record.load.sized_by) for record in self._records if record.load]
        for cell, answer in self._asker.ask_all(self._prompts, loads):
            self._answers[cell.id].append(answer)
        self._try_pooled_routes()
        self.ask_further()

    def ask_gently(self) -> None:
        """One request at a time, for an engine that a load has killed."""
        if self._state.client.pooled:
            self._ask_pooled()
            return
        self._keep(self._asker.ask_gently(self._prompts))
        self._try_pooled_routes()

    def ask_long(self) -> None:
        if not self._state.client.pooled:
            self._keep(self._asker.ask_long(self._prompts, self._state.cell, self._rule))

    def ask_the_other_way(self) -> None:
        if not self._state.client.pooled:
            self._keep(self._asker.ask_the_other_way(self._prompts, streams_of(self._widest.cell)))

    def _keep(self, answers: Iterable[Answer]) -> None:
        for answer in answers:
            for own in self._answers.values():
                own.append(answer)

    def _try_pooled_routes(self) -> None:
        """A model that generates may embed or rerank too."""
        embeddings = tuple(embed_one_by_one(self._session, self._prompts.embeddings))
        rankings = tuple(rank_in_every_mode(self._session, self._prompts, self._rule))
        self._found = replace(self._found, embeddings=embeddings, rankings=rankings)

    def _ask_pooled(self) -> None:
        # A reranker's embeddings mean nothing, and an embedder may well be used to rerank.
        if self._state.client.pooled == pooled.EMBEDDINGS:
            embeddings = tuple(embed_in_every_mode(self._session, self._prompts, self._rule))
            self._found = replace(self._found, embeddings=embeddings)
        self._found = replace(self._found, rankings=tuple(rank_in_every_mode(self._session, self._prompts, self._rule)))

    def ask_further(self, *, without: str | None = None, most_streams: int = MOST_STREAMS) -> None:
        if self._state.client.pooled:
            return
        self._session.require_life()
        skip, script = [*self._state.cell.settings.probes.skip, *filter(None, [without])], self._script()
        subject = self._subject(script, with_adapters=ADAPTERS not in self._state.cell.settings.probes.skip)
        pace = self._pace(most_streams)
        interview = Interview(self._asker, subject, pace, self._on_turn)
        try:
            interview.run(skip)
            self._session.require_life()
            self.running = None
        finally:
            further = Further(
                answers=tuple(interview.answers),
                streams=pace.streams,
                adapters=tuple(adapter.name for adapter in subject.adapters),
                script=script.lines,
                cut_short=interview.cut_short,
            )
            self._found = replace(self._found, further=further)

    def _on_turn(self, part: str) -> None:
        if part != self.running:
            self._state.say(Activity.PROBE, f"with the prompts of {part}")
        self.running = part

    def _script(self) -> Script:
        cell, baseline = self._state.cell, self._state.baseline
        axes = [(axis, value) for axis, value in cell.row if axis not in ("concurrency", "workload")]
        row = fingerprint(axes, cell.settings.workload.body.get("model"))
        before = baseline.probing.further if baseline and baseline.probing else None
        return Script(self._state.context.board, row, before.script if before else {})

    def _subject(self, script: Script, *, with_adapters: bool) -> Subject:
        cell, adapters = self._state.cell, []
        if with_adapters:
            listed, loaded = (self._get(path) for path in ADAPTER_ROUTES)
            adapters = adapters_of(cell, str(self._session.common.get("model")), listed, loaded)
        return Subject(
            prompts=self._prompts,
            answers=self._answers[self._widest.cell.id],
            adapters=adapters,
            context_tokens=self._widest.capacity.context_tokens,
            rule=self._rule,
            agree=script.agree,
            agreed_so_far=script.agreed_so_far,
            is_baseline=cell.baseline_id is None,
            may_call_tools=TOOL_PROBE not in cell.settings.probes.skip,
            seed=cell.settings.workload.seed,
        )

    def _get(self, path: str) -> object:
        reply = self._session.send("answers", path, None)
        return reply.parts[0] if reply.status == 200 and reply.parts else None

    def _pace(self, most_streams: int) -> Pace:
        settings, load = self._state.cell.settings, self._widest.load
        return Pace(
            streams=min(streams_of(self._widest.cell), most_streams),
            token_s=self._asker.token_s or _token_time_of(self._widest),
            tokens_per_s=(load and load.tokens_per_s) or 0,
            budget_s=settings.probes.budget,
            longest_s=settings.timeouts.stall / 3,
        )


def _token_time_of(record: Record) -> float:
    return record.load.between_tokens.median_s if record.load and record.load.between_tokens else 0.0
