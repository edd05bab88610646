"""Whether a version's greedy answers agree with its baseline's."""
