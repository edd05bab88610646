"""Works out what a shell script would run, without running anything.

`dry_run` follows the statements, `words` fills in each command, and `conditions` and `outputs` answer what can be
answered from the text alone. The rest becomes a gap.
"""
