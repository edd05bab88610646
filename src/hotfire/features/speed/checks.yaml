# common/shipped_checks.py says what each key means.
speed:
  rank: 130
  topic: speed
  failure: runs too slowly
  worse: runs slower than {baseline}
  fix: add a baseline with limits.speed_starts above 0, or set limits.ttft
  cured: it is fast enough
  needs_fresh_engine: true
  kinds: {counters: saves less by its prefix cache or its speculative decoding}
  final_kinds: [counters]
