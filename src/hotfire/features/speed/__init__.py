"""Whether a version is too slow, from the timings of whole launches. docs/speed.md has the rules."""
