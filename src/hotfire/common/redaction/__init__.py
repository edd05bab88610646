"""Keeps secrets out of logs, records and the terminal.

A value is a secret by where it came from (`origins`), by its name (`names`), or by its shape (`redactor`).
"""

from hotfire.common.redaction.names import inner_words, secrets_in
from hotfire.common.redaction.redactor import MASK, Redactor

__all__ = ["MASK", "Redactor", "inner_words", "secrets_in"]
