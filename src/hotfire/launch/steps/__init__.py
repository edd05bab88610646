"""The steps that every launch has. Features add theirs in between: see `launch/feature.py`."""
