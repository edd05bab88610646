"""From the verdicts of the cells to the headline and the exit code. Every output takes both from here."""
