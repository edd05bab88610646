# common/shipped_checks.py says what each key means.
answers:
  rank: 60
  topic: changed answers
  failure: answers differently
  worse: answers differently from {baseline}
  kinds:
    death: dies of ordinary prompts
    nonsense: answers nonsense
    embeddings: gives embeddings that no longer match
    rerank: has changed its scores
    answers.images: fails on images
    answers.adapters: fails on an adapter
    answers.thinking: fails with thinking off
    answers.long: goes wrong in long answers
    answers.tasks: gives wrong answers
  fix: add a baseline, and leave probes on
  cured: it answers as before
