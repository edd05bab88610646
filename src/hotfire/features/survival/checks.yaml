# common/shipped_checks.py says what each key means.
startup:
  rank: 10
  topic: start-up
  failure: fails to start
  cured: it starts
  depends_on_load: false
  is_essential: true
no_oom:
  rank: 20
  topic: running out of memory
  failure: runs out of memory
  cured: it does not run out of memory
  is_essential: true
alive:
  rank: 30
  topic: surviving the load
  failure: stops working
  cured: it outlives the load
  is_essential: true
