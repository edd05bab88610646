# common/shipped_checks.py says what each key means.
answers:
  rank: 60
  topic: changed answers
  failure: answers differently
  worse: answers differently from {baseline}
  kinds: {death: dies of ordinary prompts, nonsense: answers nonsense}
  fix: add a baseline, and leave probes on
  cured: it answers as before
