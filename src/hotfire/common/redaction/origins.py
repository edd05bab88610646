"""Which values from an env file, a Secret or the shell are known to be harmless. Any other is withheld."""

import os
import re

from hotfire.common.redaction.names import is_secret_name

_SWITCH = re.compile(r"|true|false|on|off|yes|no|none|auto|all|\d{1,3}|0\.0\.0\.0|127\.0\.0\.1|localhost", re.I)
_NUMBERS = re.compile(r"-?\d{1,6}(\.\d{1,4})?([kmgt]i?b?|ms|s|h)?|\d{1,2}(,\d{1,2})+", re.I)
_USUAL_PATHS = re.compile(r"/[\w./:+@ -]*")
_PLAIN_VALUE = re.compile(r"(?!.*://)[\w./:,+^-]{1,120}")

_OF_AN_ENGINE = r"(--?|(VLLM|SGLANG|SGL|LLAMA_ARG|OLLAMA|LMDEPLOY|TRTLLM|TLLM|NCCL|GLOO|CUDA|NVIDIA|(PY)?TORCH|HF)_)"
_OF_A_NUMBER = re.compile(
    rf"^{_OF_AN_ENGINE}(?!.*(?i:pin|code|licen))|(^|_)(MAX|MIN|NUM|PORT|SIZE|LEN|LENGTH|CTX|TIMEOUT|LIMIT|[UG]ID)(_|$)"
)
_OF_A_PATH = re.compile(
    rf"^{_OF_AN_ENGINE}|(^|_)(DIRS?|HOME|ROOT|CACHE|FILE|CONFIG|TEMPLATES?|MODELS?)$|^[A-Z]*PATH$|(MODEL|LIBRARY)_PATH$"
)
_SETTING = re.compile(
    rf"{_OF_AN_ENGINE}([\w-]*[_-])?(backend|level|method|d?type|type[_-][kv]|mode|parser|quantization|quantize|format"
    r"|policy|model|name|alias|template|tokenizer|revision|ifname|debug|conf|capabilities|devices|host|size|tokens"
    r"|len|length|bytes|ram|overhead)|--([\w-]+-)?model-(id|path)|--dtype|-ct[kv]|-fa|MODEL_ID|QUANTIZE|DTYPE",
    re.I,
)
# What a login shell and a CI job set, and hotfire's own action.
_OF_THE_HOST = re.compile(
    r"LANG(UAGE)?|LC_\w+|TERM\w*|COLORTERM|USER|LOGNAME|HOSTNAME|TZ|EDITOR|XDG_\w+|RUNNER_\w+|HOTFIRE_\w+|PYTEST_\w+"
    r"|GITHUB_(\w*REF\w*|\w*SHA|REPOSITORY\w*|\w*ACTOR\w*|WORKFLOW|JOB|RUN_\w+|EVENT_NAME|ACTION\w*|\w+_URL)"
    r"|COMMAND|TARGET|ARGS"
)
_ADDRESS = re.compile(r"HF_ENDPOINT|DOCKER_HOST|\w+_PROXY|(PIP|UV)_\w*(URL|INDEX|HOST)", re.I)


def is_harmless(name: str, value: str) -> bool:
    """Whether the value of a variable, or of an engine's flag, may be shown."""
    if is_secret_name(name):
        return value.lower() in ("", "true", "false", "0", "1")
    if _SWITCH.fullmatch(value) or _OF_THE_HOST.fullmatch(name) or _is_on_this_host(value):
        return True
    if _NUMBERS.fullmatch(value):
        return bool(_OF_A_NUMBER.search(name))
    if _OF_A_PATH.search(name) and _USUAL_PATHS.fullmatch(value):
        return True
    if _ADDRESS.fullmatch(name):
        return "@" not in value and "?" not in value
    return bool(_SETTING.fullmatch(name) and _PLAIN_VALUE.fullmatch(value))


def _is_on_this_host(value: str) -> bool:
    return value.startswith("/") and os.path.lexists(value)
