"""Many runs side by side: their figures over time, what changed and when, and the failures that come and go."""
