# common/shipped_checks.py says what each key means.
stress:
  rank: 125
  topic: its limits under stress
  failure: fails under stress
  kinds:
    death: dies under stress
    broken: breaks responses under stress
    mixed_up: mixes up responses under stress
    stuck: leaves requests stuck under stress
    leak: keeps more memory with each request
    memory: uses more memory under stress
    answers: answers wrongly under stress
  fix: "set stress: true"
  # Its own waves are its load.
  depends_on_load: false
