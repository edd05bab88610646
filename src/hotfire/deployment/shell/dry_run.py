"""Lists the commands that a script would run, each with its words and its variables."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from hotfire.common.errors import UserError
from hotfire.common.typed_yaml.nodes import Place
from hotfire.deployment.container import Outside
from hotfire.deployment.gaps import GAP, as_the_shell_sees, has_gap, is_unknown, is_unset_extra, unknown
from hotfire.deployment.held_files import as_a_file
from hotfire.deployment.shell.conditions import holds
from hotfire.deployment.shell.outputs import filtered, output_of
from hotfire.deployment.shell.statements import Break, Continue, Exit, Jump, Return, Statements, Status, parse, text_of
from hotfire.deployment.shell.variables import Variables
from hotfire.deployment.shell.words import Words, calculate_and_assign
from hotfire.deployment.shell.wrappers import ASSIGNMENT, SHELL, inline_script, program_of, unset_in, unwrap
from hotfire.deployment.shell.writes import written_by
from hotfire.deployment.tree import Tree

# These set up a shell or a Python, and no engine.
_SETS_UP_THE_SHELL = re.compile(
    r"activate|bashrc|zshrc|profile|conda\.sh|setvars|/etc/|modules?/|lmod|\.cargo|bin/env$"
)
_HOLDS_SECRETS = re.compile(r"env|secret|token|credential|^(?!.*\.(ba)?sh$)", re.I)
_EXPORTS_A_FILE = re.compile(r"\$\((?:cat|e?grep|sed|xargs)\b[^)]*?([^\s<|)]*\.env[\w.]*\"?)")
# Production has the programs and the GPU that its script asks for.
_IS_THERE = re.compile(r"(command -v|which|type|hash|nvidia-smi|docker (info|version|--version))\b")
_SCRIPTS = (".sh", ".bash")
# How pip and uv begin a program of Python whose path is too long for its first line.
_STARTS_PYTHON = "'''exec'"
_ASKS = ("grep", "egrep", "curl", "pgrep", "nc", "lsof", "ss", "kill", "cmp", "diff")


class ScriptCommand(NamedTuple):
    place: Place
    # Without `wrapper`, which is what stood before them, such as `sudo`.
    words: list[str]
    wrapper: list[str]
    exported: dict[str, str]
    folder: str
    # Where it ends, in bytes, if it stands in the outermost script and in no function.
    end: int | None


class DryRun(Statements):
    def __init__(
        self,
        variables: Variables,
        tree: Tree,
        is_launch: Callable[[list[str]], bool],
        in_container: Callable[[str], Path | None] | None = None,
    ) -> None:
        """For a script in a container, `in_container` says where a file of the container's is on this host."""
        super().__init__(variables)
        self.commands: list[ScriptCommand] = []
        # The scripts that it has read, and those that it needed and did not find.
        self.files: list[Path] = []
        self.missing: list[str] = []
        self.sourced: list[str] = []
        # By the name of a file that is not on this host, the one that was read in its place.
        self.stand_ins: dict[str, Path] = {}
        # By path, the text of the files that it writes.
        self.written: dict[str, str] = {}
        self._folders = (Path(variables.folder), Path(variables.folder).parent)
        self._tree = tree
        self._is_launch = is_launch
        self._in_container = in_container
        self._has_launched = False
        self._source = ""
        self._fixed_line: int | None = None
        self._depth = 0
        self._exports_all = False
        self._locals: list[dict[str, list[str]]] = []
        # The commands of the `$(...)` at hand.
        self._printing: list[ScriptCommand] | None = None

    def run_script(self, text: str, source: str) -> None:
        self._source = source
        with self._explaining(), suppress(Jump):
            self.follow(parse(text))

    def run_command(self, words: list[str], place: Place) -> None:
        self._source, self._fixed_line = place.source, place.line
        with self._explaining(), suppress(Jump):
            self._run(words, {}, None)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            raise UserError(f"{self._place()}: is nested too deeply, or calls itself; flatten it") from None
        except ValueError as error:
            raise UserError(f"{self._place()}: {error}") from None

    def _place(self) -> Place:
        return Place(self._source, self._fixed_line or self.line)

    def words(self, text: str, *, splits: bool = True) -> Words:
        return Words(text, self.variables, self._output_of, splits=splits)

    def _output_of(self, text: str) -> str:
        outer, self._printing = self._printing, []
        self.in_a_subshell(lambda: self._follow_text(text))
        commands, self._printing = self._printing, outer
        is_one_pipeline = len(re.findall(r"(?<!\|)\|(?!\|)", text)) == max(len(commands) - 1, 0)
        output = "" if is_one_pipeline and not text.lstrip().startswith("<") else None
        for number, command in enumerate(commands):
            if output is not None and number:
                output = filtered(command.words, output)
            elif output is not None:
                output = output_of(command.words, command.folder, is_on_this_host=not self._in_container)
        if output is None or is_unknown(output):
            program = program_of(re.findall(r"[\w./-]+", text))
            return unknown(f"$({program})")
        return output

    def _follow_text(self, text: str, source: str | None = None) -> Status:
        """With no `source`, the text stands on the line at hand."""
        outer = self._source, self._fixed_line, self.line
        self.variables.spend(len(text))
        self._source, self._fixed_line = (source, None) if source else (self._source, self._place().line)
        self._depth += 1
        try:
            status = self.follow(parse(text))
        except Jump:
            self._source, self._fixed_line, self.line = outer
            raise
        finally:
            self._depth -= 1
        self._source, self._fixed_line, self.line = outer
        return status

    def simple(self, node: Node, more_words: str = "") -> Status:
        text = text_of(node)
        match node.type:
            case "variable_assignment":
                self._assign(text)
                return Status.SHOULD_SUCCEED if "$(" in text or "`" in text else Status.SUCCEEDS
            case "declaration_command":
                self._declare(node)
            case "unset_command":
                self.variables.arrays |= {name: [] for name in text.split()[1:]}
            case "test_command":
                words = self.words(text.replace("\n", " ").replace("\\ ", " "), splits=False).all_words()
                return Status.of(None if text.startswith("((") else holds(words[1:-1], self._exists))
            case "command":
                return self._command(node, more_words)
        return Status.SUCCEEDS

    def _assign(self, text: str) -> str:
        target, _, value = text.partition("=")
        name, variables = target.rstrip("+").partition("[")[0], self.variables
        had = variables.items_of(name) if target.endswith("+") else []
        if "[" in target or value.startswith("(["):
            variables.set(name, unknown(name))
        elif value.startswith("("):
            variables.arrays[name] = [*had, *self.words(value[1:-1]).all_words()]
        else:
            filled = "".join(had) + self.words(value, splits=False).as_one_value()
            # The user can then export it.
            if re.search(r"\?\$\(", "".join(found[0] for found in GAP.finditer(filled))):
                variables.arrays.pop(name, None)
                filled = variables.get(name) or unknown(name)
            variables.set(name, filled)
        if self._exports_all or name in variables.outside:
            variables.exported.add(name)
        return name

    def _declare(self, node: Node) -> None:
        keyword, *parts = node.children
        is_export = keyword.type == "export" or "-x" in map(text_of, parts)
        if is_export and (listed := _EXPORTS_A_FILE.search(text_of(node).replace("=$(", ""))):
            outer, self._exports_all = self._exports_all, True
            self._source_file(self.words(listed[1]).as_one_value())
            self._exports_all = outer
            return
        if keyword.type == "export" and "-n" in map(text_of, parts):
            self.variables.exported -= set(map(text_of, parts))
            return
        for part in parts:
            name = text_of(part).partition("=")[0]
            if keyword.type == "local" and self._locals:
                self._locals[-1].setdefault(name, self.variables.arrays.get(name, []))
            if part.type == "variable_assignment":
                self._assign(text_of(part))
            elif found := ASSIGNMENT.fullmatch(self.words(text_of(part), splits=False).as_one_value()):
                self.variables.set(name := found[1], found[2])
            elif is_export and (value := self.variables.get(name)) is not None:
                self.variables.set(name, value)
            if is_export:
                self.variables.exported.add(name)

    def _command(self, node: Node, more_words: str) -> Status:
        name = node.child_by_field_name("name") or node
        env = {}
        for child in node.children:
            if child.type == "variable_assignment" and (found := ASSIGNMENT.fullmatch(text_of(child))):
                env[found[1]] = self.words(found[2], splits=False).as_one_value()
        ends = (child.start_byte for child in node.children if child.type.endswith("_redirect"))
        end = next((start for start in ends if start > name.start_byte), node.end_byte)
        text = (node.text or b"")[name.start_byte - node.start_byte : end - node.start_byte].decode()
        commands = list(self.words(f"{text} {more_words}").commands())
        is_outermost = self._depth <= 1 and not self._locals and len(commands) == 1
        statuses = [self._run(words, env, end if is_outermost else None) for words in commands]
        return statuses[-1] if statuses else Status.SUCCEEDS

    def _run(self, given: list[str], env: Mapping[str, str], end: int | None) -> Status:
        # A variable such as $SUDO may be empty on purpose.
        while given[1:] and not as_the_shell_sees(given[0]) and not given[1].startswith("-"):
            given = given[1:]
        wrapper, words, more_env = unwrap([word for word in given if not is_unset_extra(word)])
        if not words:
            return Status.SUCCEEDS
        if words[0] in self.functions:
            return self._call(self.functions[words[0]], words[1:])
        if (status := self._builtin(words)) is not None:
            return status
        env = {**env, **more_env}
        if (at := inline_script(words)) is not None:
            return self._start_shell(words[at], None, words[at + 1 :] or words[:1], env, wrapper)
        # A wrapper may have the engine's own name.
        may_be_a_script = not self._is_launch(words) or ("/" in words[0] and not words[0].startswith("/usr/bin/"))
        if may_be_a_script and (script := self._script_in(words)):
            at, path = script
            if _STARTS_PYTHON not in (text := self._tree.text(path)):
                return self._start_shell(text, self._tree.name_of(path), words[at:], env, wrapper)

        self._has_launched |= self._is_launch(words)
        exported = self.variables.environment() | env
        exported = {name: value for name, value in exported.items() if name not in unset_in(wrapper)}
        self.variables.spend(len(exported) // 10)
        self.commands.append(ScriptCommand(self._place(), words, wrapper, exported, self.variables.folder, end))
        if self._printing is not None:
            self._printing.append(self.commands[-1])
        if _IS_THERE.match(" ".join(words)) or self._is_launch(words):
            return Status.SUCCEEDS
        return Status.UNKNOWN if words[0] in _ASKS else Status.SHOULD_SUCCEED

    def _builtin(self, words: list[str]) -> Status | None:
        variables, (name, *rest) = self.variables, words
        match name:
            case "true" | ":" | "false":
                return Status.of(name != "false")
            case "test" | "[":
                return Status.of(holds(rest[: -1 if name == "[" else None], self._exists))
            case "exit":
                self.leave()
            case "return":
                self._return("".join(rest))
            case "break" | "continue":
                raise Break if name == "break" else Continue
            case "cd" | "pushd":
                target = "".join([word for word in rest if not word.startswith("-")][:1])
                variables.set("PWD", self._absolute(target or variables.get("HOME") or "/"))
            case "shift":
                del variables.arguments[1 : 1 + (int(rest[0]) if re.fullmatch(r"\d{1,3}", "".join(rest)) else 1)]
            case "set":
                self._set(rest)
            case "source" | ".":
                outer = variables.arguments
                variables.arguments = [outer[0], *rest[1:]] if rest[1:] else outer
                self._source_file("".join(rest[:1]))
                variables.arguments = outer
            case "let":
                for expression in rest:
                    calculate_and_assign(expression, variables)
            case "printf" if rest[:1] == ["-v"] and rest[1:]:
                variables.set(rest[1], variables.outside.get(rest[1], Outside(unknown(rest[1]))).value)
            case "eval":
                return self._follow_text(" ".join(rest))
            case "getopts":
                return Status.UNKNOWN if any(word.startswith("-") for word in variables.arguments) else Status.FAILS
            case "read" if any(re.fullmatch(r"-\w*p", word) for word in rest):
                # Whoever is asked takes the default.
                variables.set(rest[-1], "")
            case "read" | "mapfile" | "readarray":
                variables.arrays |= {word: [unknown(word)] for word in rest if word.isidentifier()}
                return Status.UNKNOWN
            case _:
                return None
        return Status.SUCCEEDS

    def leave(self) -> None:
        """A guard that would stop the script before its engine starts does not stop it in production."""
        if self._has_launched or self.doubtful_depth:
            raise Exit

    def _return(self, code: str) -> None:
        if code in ("", "0") or self.doubtful_depth or self.asking_depth or self._has_launched:
            raise Return(Status.of(code == "0" if code.isdecimal() else None))

    def redirected(self, redirects: Sequence[Node]) -> None:
        if self.commands and (write := written_by(self.commands[-1].words, redirects, self.words)):
            path = self._absolute(write.name)
            self.written[path] = self.written.get(path, "") * write.appends + write.text
            self.variables.spend(len(self.written[path]))

    def _set(self, words: list[str]) -> None:
        if "--" in words[:1]:
            self.variables.arguments[1:] = words[1:]
            return
        for word, following in zip(words, [*words[1:], ""], strict=True):
            if re.fullmatch(r"[-+]\w*a\w*", word) or following == "allexport":
                self._exports_all = word[0] == "-"

    def _call(self, body: Node, arguments: list[str]) -> Status:
        outer, doubts = self.variables.arguments, self.doubtful_returns
        self.variables.arguments = [outer[0], *arguments]
        self._locals.append({})
        try:
            status = self.follow(body)
        except Return as returned:
            status = returned.status
        finally:
            self.variables.arrays |= self._locals.pop()
            self.variables.arguments = outer
        # Its last statement is not all that decides: it may have returned earlier.
        return Status.SHOULD_SUCCEED if self.doubtful_returns > doubts else status

    def _start_shell(
        self, text: str, source: str | None, arguments: list[str], env: Mapping[str, str], wrapper: list[str]
    ) -> Status:
        def follow() -> Status:
            variables = self.variables
            kept = {
                name: items for name, items in variables.arrays.items() if name in {*variables.exported, "PWD", "HOME"}
            }
            variables.arrays = kept | {name: [value] for name, value in env.items()} | {"BASH_SOURCE": arguments[:1]}
            variables.exported |= env.keys()
            variables.arguments = arguments
            return self._follow_text(text, source)

        first = len(self.commands)
        self.in_a_subshell(follow)
        self.commands[first:] = [
            each._replace(wrapper=[*wrapper, *each.wrapper], end=None if source else each.end)
            for each in self.commands[first:]
        ]
        return Status.SHOULD_SUCCEED

    def _absolute(self, name: str) -> str:
        return name if GAP.match(name) else posixpath.normpath(posixpath.join(self.variables.folder, name))

    def _on_this_host(self, name: str) -> Path | None:
        if has_gap(path := self._absolute(name)) or "\0" in path:
            return None
        if path in self.written:
            return as_a_file(posixpath.basename(path), self.written[path])
        return self._in_container(path) if self._in_container else Path(path)

    def find(self, name: str) -> Path | None:
        """A repository holds a file beside the script, which names it where it is installed."""
        path = self._on_this_host(name)
        if self._in_container or (path and self._tree.has(path)) or "\0" in name:
            return path
        nearby = (folder / posixpath.basename(name) for folder in self._folders)
        if copy := next((each for each in nearby if self._tree.has(each) and each not in self.files), None):
            self.stand_ins[name] = copy
        return copy or path

    def _exists(self, name: str) -> bool | None:
        path = self._on_this_host(name)
        return self._tree.has(path) if path else None

    def _script_in(self, words: Sequence[str]) -> tuple[int, Path] | None:
        """The shell script that these words start, if it is here, and which of them names it."""
        is_given_to_a_shell = bool(SHELL.fullmatch(words[0]))
        at = next((at for at, word in enumerate(words) if at and word[:1] != "-"), 0) if is_given_to_a_shell else 0
        names = [words[at]] if at or "/" in words[at] else [f"{each}/{words[at]}" for each in self._folders_of_programs]
        is_named_as_one = bool(at) or words[at].endswith(_SCRIPTS)
        for path in filter(None, map(self.find if is_named_as_one else self._on_this_host, names)):
            if self._tree.is_shell_script(path, is_named_as_one=is_named_as_one):
                self.files.append(path)
                return at, path
        if is_named_as_one:
            self.missing.append(words[at])
        return None

    @property
    def _folders_of_programs(self) -> tuple[str, ...]:
        return ("/usr/local/bin", "/usr/bin", "/bin") if self._in_container else ()

    def _source_file(self, name: str) -> None:
        if _SETS_UP_THE_SHELL.search(name):
            words = ["source", self._absolute(name)]
            self.commands.append(ScriptCommand(self._place(), words, [], {}, self.variables.folder, None))
            return
        path = self.find(name)
        self.files += [path] if path else []
        self.sourced.append(name)
        if not (path and self._tree.has(path)):
            self.missing.append(name)
            return
        before = dict(self.variables.arrays)
        self.variables.set("BASH_SOURCE", self._absolute(name))
        with suppress(Return):
            self._follow_text(self._tree.text(path), self._tree.name_of(path))
        self.variables.arrays["BASH_SOURCE"] = before.get("BASH_SOURCE", [])
        for changed, items in self.variables.arrays.items() if _HOLDS_SECRETS.search(path.name) else ():
            if items and items != before.get(changed):
                self.variables.reads.from_outside[changed] = Outside(items[0], path)
