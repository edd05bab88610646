"""Ollama's model. No flag names it, so it is taken from whatever pulls it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotfire.deployment.container import Container
from hotfire.deployment.gaps import has_gap
from hotfire.deployment.inside import look_inside
from hotfire.deployment.shell.wrappers import inline_script
from hotfire.deployment.tree import Tree

_NAME = r"[\w][\w./:-]*"
_BY_COMMAND = re.compile(rf"(?:^|[\s/])ollama (pull|run|create) (?:--?\w+ )*({_NAME})(?![^\s;&|\"'])")
_BY_REQUEST = re.compile(
    rf"""/api/(?:pull|generate|chat)\b.*?\\?["'](?:name|model)\\?["']: *\\?["']({_NAME})\\?["']""", re.S
)
_VARIABLE = re.compile(r"(\w+_)?(OLLAMA|LLM|CHAT|DEFAULT)_(\w+_)?MODEL(S|_NAME|_ID)?|(DEFAULT_)?MODELS?(_NAME)?|LLM")
_EMBEDS = re.compile(r"(?i)embed|minilm|bge|rerank")


class OllamaModel(NamedTuple):
    name: str
    # The container makes it, so it is in no library.
    is_made_inside: bool = False


def find_model(container: Container, others: Sequence[Container], tree: Tree) -> OllamaModel | None:
    """Of several, one that the container makes, or else the first that generates."""
    steps = (
        each for step in container.build_steps for each in look_inside(container, tree, ["sh", "-c", step]).commands
    )
    built = [" ".join(each.words) for each in steps]
    own = [*map(" ".join, container.commands_inside), *built]
    made = [name for line in own for verb, name in _BY_COMMAND.findall(line) if verb == "create"]
    baked = list(_pulled(built))
    hooks = [words for words in container.commands_nearby if inline_script(words)]
    nearby = [each.words for words in hooks for each in look_inside(container, tree, words).commands]
    nearby += [*container.commands_nearby, *(words for each in others for words in (*each.commands_inside, each.words))]
    # A service on Ollama's image may have only `pull NAME` for its command.
    nearby += (["ollama", *each.words] for each in others if each.words[:1] in (["pull"], ["run"]))
    names = [*made, *baked, *_pulled([*own, *map(" ".join, nearby)])]
    names = list(dict.fromkeys(names or _asked_for([container, *others])))
    if not names:
        return None
    chosen = next((name for name in names if not _EMBEDS.search(name)), names[0])
    container.left_out += [f"the model {name}, which models could list" for name in names if name != chosen]
    return OllamaModel(chosen, chosen in (*made, *baked))


def _pulled(lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        yield from (name for verb, name in _BY_COMMAND.findall(line) if verb != "create")
        yield from _BY_REQUEST.findall(line)


def _asked_for(containers: Sequence[Container]) -> Iterator[str]:
    """The models that Ollama's clients are set to ask for."""
    for container in containers:
        env = container.image_env | container.env
        if container is containers[0] or re.search(r"(?i)ollama|:11434", str(env)):
            named = sorted(filter(_VARIABLE.fullmatch, env), key=lambda name: "OLLAMA" not in name)
            names = (re.split(r"[, ]", env[name])[0].removeprefix("ollama/") for name in named if "EMBED" not in name)
            yield from (name for name in names if re.fullmatch(_NAME, name) and not has_gap(name))
