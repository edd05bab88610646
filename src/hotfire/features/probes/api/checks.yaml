# common/shipped_checks.py says what each key means.
api:
  rank: 70
  topic: API features such as tool calls
  failure: lacks API features
  worse: lacks API features that {baseline} has
  kinds: {death: dies of a request to its API}
  fix: add a baseline, and leave probes on
  depends_on_load: false
