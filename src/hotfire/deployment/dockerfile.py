"""What a Dockerfile's image would start, and where its engine's version comes from."""

import copy
import io
import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dockerfile_parse import DockerfileParser
from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.files import beside
from hotfire.common.typed_yaml.nodes import Place
from hotfire.deployment.container import Build, Container, Mount, VersionSource
from hotfire.deployment.docker_options import note_port, note_probe
from hotfire.deployment.engine import engine_of_image, installed_by, replaces_the_engine
from hotfire.deployment.gaps import GAP, as_the_shell_sees, has_gap, unknown
from hotfire.deployment.held_files import as_a_file
from hotfire.deployment.shell.dry_run import DryRun
from hotfire.deployment.shell.variables import Variables
from hotfire.deployment.shell.words import Words
from hotfire.deployment.tree import Tree

FROM_LINE = re.compile(r"(?mi)\A([ \t]*+(#.*|ARG .*)?\n)*+[ \t]*FROM +\S")
_HEREDOC = re.compile(
    r"(?mi)^((?:RUN|COPY|ADD) (?:[^\n]*\\\n){0,50}?[^\n]*?)<<-?(['\"]?)(\w+)\2([^\n]*)\n((?:[^\n]*\n){0,500}?)\s*\3$"
)
_NAMES_A_RELEASE = re.compile(
    r"(?i)(?!.*(cuda|rocm|torch|python|flash|transformers))"
    r"(vllm|sglang|o?llama|lmdeploy|tgi|trtllm)\w*?_(version|tag|ref|commit|release|build)"
)
_FETCHES = re.compile(r"\b(git|pip3?|uv|curl|wget|https?|install)\b")
_HAS_NO_ENGINE = re.compile(
    r"(^|/)(scratch|python|ubuntu|debian|alpine|fedora|\w+linux|ubi\d+[\w-]*|cuda[\w-]*|pytorch|\w*conda3?|uv|node)([:@]|$)"
)
_GETS_AN_ENGINE = re.compile(r"(?i)\b(git clone|curl|wget)\b[^\n&;]*(llama\.cpp|ollama|vllm|sglang)|\bcmake\b")
_CLONE = re.compile(r"git clone\b(?=[^&;\n]*/(llama\.cpp|vllm|sglang|ollama)\b)(?![^&;\n]* (-b|--branch)\b)")


class _Instruction(NamedTuple):
    name: str
    value: str
    first_line: int
    last_line: int
    # What follows its `<<EOF`.
    body: str


@dataclass
class _Stage:
    # The FROM that brings an image from outside into its chain.
    base: str
    origin: _Instruction
    env: dict[str, str] = field(default_factory=dict)
    entrypoint: list[str] | None = None
    command: list[str] = field(default_factory=list)
    shell: list[str] = field(default_factory=lambda: ["/bin/sh", "-c"])
    workdir: str = "/"
    copied: list[Mount] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    ports: list[str] = field(default_factory=list)
    probe: str = ""
    # By path, the text of the files that its steps write.
    written: dict[str, str] = field(default_factory=dict)


def _instructions(text: str) -> Iterator[_Instruction]:
    bodies = {}

    def without_its_body(found: re.Match[str]) -> str:
        bodies[text.count("\n", 0, found.start())] = found[5]
        return found[1] + found[4] + "\n#" * (found[5].count("\n") + 1)

    # The parser knows no heredocs, and ends an instruction at an empty line.
    plain = re.sub(r"(?m)^[ \t]*$", "#", _HEREDOC.sub(without_its_body, text))
    for each in DockerfileParser(fileobj=io.BytesIO(plain.encode())).structure:
        first = each["startline"]
        yield _Instruction(each["instruction"], each["value"], first + 1, each["endline"] + 1, bodies.get(first, ""))


def build_into(container: Container, build: Build, tree: Tree) -> None:
    """Gives the container what its image would bring. That matters only if it is the engine's, so nothing is raised."""
    path = Path(build.dockerfile)
    if not tree.has(path) and tree.has(in_lower_case := path.with_name(path.name.lower())):
        path, build = in_lower_case, replace(build, dockerfile=str(in_lower_case))
    container.files.append(path)
    if not tree.has(path):
        container.unbuildable = f"{container.name} is built from {path.name}, which is not here"
        return
    try:
        _Dockerfile(build, tree).read_into(container)
    except UserError as error:
        container.unbuildable = str(error)


class _Dockerfile:
    def __init__(self, build: Build, tree: Tree) -> None:
        self._build = build
        self._tree = tree
        self._source = tree.name_of(Path(build.dockerfile))
        self._variables = Variables()
        self._first_arguments: dict[str, list[str]] = {}
        self._arguments: dict[str, str] = {}
        self._stages: dict[str, _Stage] = {}
        self._stage: _Stage | None = None
        self._inputs: list[str] = []
        self._taken: list[_Instruction] = []

    def read_into(self, container: Container) -> None:
        for instruction in _instructions(self._tree.text(Path(self._build.dockerfile))):
            try:
                self._take(instruction)
            except ValueError as error:
                raise UserError(f"{Place(self._source, instruction.first_line)}: {error}") from None
        stage = self._stages.get(self._build.target.lower()) if self._build.target else self._stage
        if stage is None:
            raise UserError(f"{self._source}: has no FROM for {self._build.target or 'its image'}; add one")
        # An earlier stage may have the engine's image only to pull weights.
        installs_its_own = installed_by(stage.runs)[0] or any(map(_GETS_AN_ENGINE.search, stage.runs))
        stages = [stage] if installs_its_own else [stage, *self._stages.values()]
        with_engine = next((each for each in stages if engine_of_image(each.base)), stage)
        if gap := GAP.search(with_engine.base):
            raise UserError(f"{Place(self._source, with_engine.origin.first_line)}: {gap[2]} has no value; give it one")

        runs = list(dict.fromkeys(run for each in self._stages.values() for run in each.runs))
        runs += self._requirements(runs)
        package, release = installed_by(runs)
        package = None if engine_of_image(with_engine.base) and not replaces_the_engine(runs) else package
        named = next(filter(self._chooses_the_release, self._arguments), None)
        brings_it = _HAS_NO_ENGINE.search(with_engine.base) or any(map(_GETS_AN_ENGINE.search, runs))
        is_the_base = (engine_of_image(with_engine.base) or not brings_it) and not (package or named)
        clones = any(map(_CLONE.search, runs)) and not any(
            re.search("git (checkout|reset|switch)", run) for run in runs
        )
        sources: dict[VersionSource, object] = {"base": is_the_base, "argument": named, "pip": package, "clone": clones}
        container.image = with_engine.base
        container.release = None if is_the_base else self._arguments[named] if named else release
        container.build = replace(
            self._build,
            args={name: value for name, value in self._build.args.items() if not has_gap(value)},
            base_lines=(with_engine.origin.first_line, with_engine.origin.last_line),
            version_from=next((source for source, is_it in sources.items() if is_it), None),
            version_name=named or package,
            inputs=tuple(dict.fromkeys(self._inputs)),
        )
        container.build_steps = runs
        written = [Mount(str(as_a_file("written", text)), inner) for inner, text in stage.written.items()]
        container.image_files = [*stage.copied, *written]
        container.image_env, container.image_workdir = stage.env, stage.workdir
        # As in Docker, another entrypoint drops the image's command.
        if container.entrypoint is None:
            container.entrypoint, container.command = stage.entrypoint, container.command or stage.command
        note_probe(container, stage.probe)
        for port in stage.ports:
            note_port(container, port)

    def _chooses_the_release(self, argument: str) -> bool:
        """Whether it is named so, and reaches a step that fetches something."""
        if not _NAMES_A_RELEASE.fullmatch(argument):
            return False
        names = [argument]
        for step in self._taken:
            text, used = f"{step.value} {step.body}", rf"\$\{{?({'|'.join(names)})\b"
            if step.name in ("ENV", "ARG"):
                names += [found[1] for found in re.finditer(rf"(\w+)[= ]\S*{used}", text)]
            # Ollama's installer reads the variable by itself.
            is_used = re.search(used, text) or (argument == "OLLAMA_VERSION" and "install.sh" in text)
            if step.name in ("RUN", "ADD") and is_used and _FETCHES.search(text):
                return True
        return False

    def _requirements(self, runs: list[str]) -> list[str]:
        """An install for each line of the requirement files that it installs."""
        names = {Path(name).name for run in runs for name in re.findall(r"-r +(\S+\.txt)", run)}
        copied = (Path(each) if each.endswith(name) else Path(each, name) for each in self._inputs for name in names)
        lines = (line for path in filter(self._tree.has, copied) for line in self._tree.text(path).splitlines())
        return [f"pip install {line}" for line in lines if line[:1].isalpha()]

    def _words(self, text: str, *, splits: bool = False) -> list[str]:
        return Words(text, self._variables, lambda _: unknown("$(...)"), splits=splits).all_words()

    def _take(self, instruction: _Instruction) -> None:
        name, value, stage = instruction.name, instruction.value, self._stage
        self._taken.append(instruction)
        match name:
            case "ARG":
                for declared, equals, default in (word.partition("=") for word in self._words(value)):
                    inherited = self._first_arguments.get(declared, [])
                    given = self._build.args.get(declared)
                    own = [default] if equals else inherited
                    self._variables.arrays[declared] = own if given is None or has_gap(given) else [given]
                    self._arguments[declared] = "".join(self._variables.arrays[declared])
            case "FROM":
                self._begin(instruction)
            case _ if stage is None:
                pass
            case "ENV":
                words = self._words(value)
                pairs = [word.partition("=")[::2] for word in words]
                for key, text in pairs if words and "=" in words[0] else [("".join(words[:1]), " ".join(words[1:]))]:
                    stage.env[key] = as_the_shell_sees(text)
                    self._variables.set(key, stage.env[key])
            case "ENTRYPOINT":
                stage.entrypoint = _listed(value) if _listed(value) is not None else [*stage.shell, value]
            case "CMD":
                stage.command = _listed(value) or ([] if _listed(value) == [] else [*stage.shell, value])
            case "SHELL":
                stage.shell = _listed(value) or stage.shell
            case "WORKDIR":
                stage.workdir = posixpath.join(stage.workdir, " ".join(self._words(value)))
            case "EXPOSE":
                stage.ports += self._words(value)
            case "HEALTHCHECK":
                stage.probe = value
            case "COPY" | "ADD":
                self._copy(stage, instruction)
            case "RUN":
                stage.runs.append(self._filled(f"{value}\n{instruction.body}"))
                self._note_writes(stage, instruction)
                self._note_binds(value)

    def _note_binds(self, step: str) -> None:
        for mount in re.findall(r"(?<!\S)--mount=(\S+)", step):
            options = dict(option.partition("=")[::2] for option in mount.split(","))
            if options.get("type", "bind") == "bind" and "from" not in options:
                source = self._filled(options.get("source") or options.get("src", ""))
                self._inputs.append(str(beside(self._build.context, f"./{source}")))

    def _note_writes(self, stage: _Stage, instruction: _Instruction) -> None:
        script = f"{instruction.value} <<'END'\n{instruction.body}END" if instruction.body else instruction.value
        variables = Variables(self._variables.arrays | {"PWD": [stage.workdir]}, reads=self._variables.reads)
        run = DryRun(variables, self._tree, lambda _: False, lambda _: None)
        run.written = stage.written
        with suppress(UserError):
            run.run_script(script if ">" in script else "", self._source)

    def _filled(self, text: str) -> str:
        return re.sub(r"\$\{?(\w+)}?", lambda found: self._variables.get(found[1]) or found[0], text)

    def _begin(self, instruction: _Instruction) -> None:
        if self._stage is None:
            self._first_arguments = self._variables.arrays
        self._variables.arrays = dict(self._first_arguments)
        image, *rest = [word for word in self._words(instruction.value) if not word.startswith("--")] or ["scratch"]
        if earlier := self._stages.get(image.lower()):
            self._stage = copy.deepcopy(earlier)
        else:
            self._stage = _Stage(image, instruction)
        self._variables.arrays = {name: [value] for name, value in self._stage.env.items()}
        self._stages[rest[-1].lower() if rest else str(len(self._stages))] = self._stage

    def _copy(self, stage: _Stage, instruction: _Instruction) -> None:
        words = _listed(instruction.value) or self._words(instruction.value, splits=True)
        *sources, target = [word for word in words if not word.startswith("--")] or ["."]
        if instruction.body:
            stage.written[posixpath.join(stage.workdir, target)] = instruction.body
        if any(word.startswith("--from") for word in words):
            return
        inner = posixpath.normpath(posixpath.join(stage.workdir, target))
        is_a_folder = target.endswith(("/", ".")) or bool(sources[1:])
        for source in (each for each in sources if "://" not in each):
            pattern = re.search(r"[^/]*[*?[]", source)
            path = beside(self._build.context, "./" + source[: pattern.start() if pattern else None])
            self._inputs.append(str(path))
            is_put_inside = is_a_folder and not self._tree.current(path).is_dir()
            stage.copied.append(Mount(str(path), posixpath.join(inner, path.name) if is_put_inside else inner))


def _listed(value: str) -> list[str] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(words := json.loads(value), list) and all(isinstance(word, str) for word in words):
            return words
    return None


def with_base(text: str, build: Build, image: str) -> str:
    """The Dockerfile, on another base image, cloning the engine at `build.ref`. Every line keeps its number."""
    lines, (first, last) = text.split("\n"), build.base_lines
    words = " ".join(line.rstrip().rstrip("\\") for line in lines[first - 1 : last]).split()
    words[next(at for at, word in enumerate(words) if at and not word.startswith("--"))] = image
    lines[first - 1 : last] = [" ".join(words), *[""] * (last - first)]
    rebased = "\n".join(lines)
    return _CLONE.sub(lambda found: f"{found[0]} --branch {shlex.quote(build.ref)}", rebased) if build.ref else rebased
