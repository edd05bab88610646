"""One start of an engine and the steps that are done to it. It records facts, and says whose fault a failure is."""
