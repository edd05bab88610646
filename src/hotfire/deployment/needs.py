"""Turns each gap that would reach the engine into something that the user is asked for."""

import os
import re

from hotfire.common.command_line import CommandLine, flags_in
from hotfire.deployment.container import Container, Need, is_hub_token
from hotfire.deployment.gaps import GAP, has_gap, how_to_fill, is_unknown, is_unset_extra
from hotfire.engines.profile import Profile

# With any key at all, the engine checks keys as it does in production.
_TEST_KEY = "hotfire-test-key"
_OPTIONAL = re.compile(r"(?i)\w*_proxy|TZ|\w*PATH|HF_ENDPOINT")
_OF_AN_ENGINE = re.compile(r"(VLLM|SGLANG|SGL|LLAMA|GGML|OLLAMA|LMDEPLOY|TRTLLM|NCCL|PYTORCH|OMP)_")


def close_gaps_in_env(container: Container, profile: Profile) -> None:
    for name, value in list(container.env.items()):
        is_placeholder = bool(re.fullmatch(r"\W?<[\w -]+>\W?", value)) or (is_hub_token(name) and not value)
        if not ((gap := GAP.search(value)) or is_placeholder):
            continue
        del container.env[name]
        if name in os.environ and (is_placeholder or is_unknown(value)):
            container.take_from_outside({name: os.environ[name]}, None)
        elif name in profile.api_key_from:
            container.env[name] = _TEST_KEY
        elif container.is_process and not _OF_AN_ENGINE.match(name):
            container.left_out.append(f"{name}, whose value is not known here")
        else:
            is_own = is_placeholder or is_unknown(value) or not gap
            how = f"{name}, which the file does not hold: export it" if is_own or not gap else how_to_fill(gap)
            is_optional = is_hub_token(name) or _OPTIONAL.fullmatch(name)
            container.needs.append(
                Need("optional_env" if is_optional else "env", name, f"{how}, or set {name} under env")
            )


def close_gaps_in_flags(container: Container, flags: CommandLine, profile: Profile) -> None:
    for word in filter(is_unset_extra, list(flags.words)):
        flags.words.remove(word)
        container.may_need(f"the variable {word[1:-1]}, if production sets it: export it")
    if has_gap(flags.get(keys := [name for name in profile.api_key_from if name.startswith("-")]) or ""):
        flags.replace(keys, _TEST_KEY)
    if flags.remove(["--api-key-file"]):
        flags.words += ["--api-key", _TEST_KEY]
    if has_gap(flags.get(["--hf-token"]) or ""):
        flags.remove(["--hf-token"])
    values = {flag.place + (not flag.has_equals): flag.spelling for flag in flags_in(flags.words)}
    for at, word in enumerate(flags.words):
        for gap in GAP.finditer(word):
            flag = values.get(at, "")
            container.needs.append(Need("flag" if flag else "variable", flag or gap[2], how_to_fill(gap, flag)))


def close_gap_in_image(container: Container) -> None:
    """Raises `ValueError` unless it is in the tag, which a version can fill."""
    image = container.image or ""
    if not (gap := GAP.search(image)):
        return
    repository, colon, tag = image[: gap.start()].rpartition(":")
    if not colon or "/" in tag + image[gap.end() :]:
        raise ValueError(f"its image needs {how_to_fill(gap)}")
    container.image = f"{repository}:"
    container.needs.append(Need("tag", gap[2], f"a tag for its image: list versions, or give {how_to_fill(gap)}"))
