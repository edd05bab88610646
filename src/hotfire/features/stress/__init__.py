"""Drives both versions to the limits that the baseline declares.

A *wave* is a set of requests that are sent together. `script` says which is next, `requests` builds it, `sender`
sends it, and `step` goes through them all. `harms` compares two versions' waves, `replay` confirms and shrinks what
that finds, and `judgement` comes to the verdict.
"""
