# common/shipped_checks.py says what each key means.
complete:
  rank: 40
  topic: complete responses
  failure: breaks responses
  cured: every response is complete
  is_essential: true
isolation:
  rank: 50
  topic: mixed-up responses
  failure: mixes up responses
  fix: that takes a model which follows instructions
  cured: no responses are mixed up
  is_essential: true
drain:
  rank: 120
  topic: requests that stay stuck
  failure: leaves requests stuck
  fix: set engine to one that has gauges
  needs_fresh_engine: true
  is_essential: true
