"""Follows a script's control flow. Where only running it would tell which branch is taken, it follows both."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from fnmatch import fnmatchcase

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from hotfire.deployment.gaps import as_the_shell_sees, is_unknown, unknown
from hotfire.deployment.shell.variables import Variables
from hotfire.deployment.shell.words import Words, calculate_and_assign

_MOST_STEPS = 20_000
_MOST_ROUNDS = 64
_GROUPS = ("program", "do_group", "compound_statement", "else_clause")


class Status(Enum):
    SUCCEEDS = auto()
    FAILS = auto()
    UNKNOWN = auto()
    # A command that does something, and asks nothing. `&&` counts on it, and `if` and `||` do not.
    SHOULD_SUCCEED = auto()

    @classmethod
    def of(cls, answer: bool | None) -> "Status":
        return cls.UNKNOWN if answer is None else cls.SUCCEEDS if answer else cls.FAILS


class Jump(Exception):
    pass


class Exit(Jump):
    pass


class Return(Jump):
    def __init__(self, status: Status) -> None:
        self.status = status


class Break(Jump):
    pass


class Continue(Jump):
    pass


@functools.cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def parse(text: str) -> Node:
    return Parser(_bash()).parse(text.encode(errors="replace")).root_node


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def _counted_out(span: re.Match[str]) -> str:
    return " ".join(map(str, range(int(span[1]), int(span[2]) + 1)))


class Statements(ABC):
    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        variables.set("?", "0")
        self.functions: dict[str, Node] = {}
        # The branches that it is in and that may not be taken.
        self.doubtful_depth = 0
        # The conditions that it is in.
        self.asking_depth = 0
        # How often a function has returned in such a branch.
        self.doubtful_returns = 0
        self.line = 1
        self._steps = 0

    @abstractmethod
    def simple(self, node: Node, more_words: str = "") -> Status:
        """Follows a command, a test or an assignment."""

    @abstractmethod
    def redirected(self, redirects: Sequence[Node]) -> None:
        """Is told of the redirects of the command that was followed last."""

    @abstractmethod
    def leave(self) -> None:
        """Follows an `exit`."""

    @abstractmethod
    def words(self, text: str, *, splits: bool = True) -> Words: ...

    def follow(self, node: Node) -> Status:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise ValueError(f"it takes over {_MOST_STEPS:,} steps; put the engine's command in a file of its own")
        self.line = node.start_point[0] + 1
        children = node.named_children
        match node.type:
            case "compound_statement" if text_of(node).startswith("(("):
                number = calculate_and_assign(self.words(text_of(node)[2:-2]).as_one_value(), self.variables)
                return Status.of(None if number is None else bool(number))
            case kind if kind in _GROUPS or kind == "variable_assignments":
                return self.follow_all(children)
            case "function_definition":
                self.functions[text_of(node.child_by_field_name("name"))] = children[-1]
            case "redirected_statement":
                return self._redirected(node)
            case "subshell":
                return self.in_a_subshell(lambda: self.follow_all(children))
            case "pipeline":
                first, *_ = [self.in_a_subshell(functools.partial(self.follow, child)) for child in children]
                return first if text_of(node).startswith("nvidia-smi") else Status.UNKNOWN
            case "negated_command":
                opposites = {Status.SUCCEEDS: Status.FAILS, Status.FAILS: Status.SUCCEEDS}
                return opposites.get(self.follow_all(children), Status.UNKNOWN)
            case "list":
                return self._list(node)
            case "if_statement":
                self._if(node, [child for child in children if child.type in ("elif_clause", "else_clause")])
            case "case_statement":
                self._case(node)
            case "for_statement" | "while_statement" | "c_style_for_statement":
                with suppress(Break):
                    self._loop(node)
            case "ERROR":
                raise ValueError("this is not understood as bash; check its quotes and brackets")
            case _:
                return self._noted(self.simple(node))
        return Status.SHOULD_SUCCEED

    def _noted(self, status: Status) -> Status:
        self.variables.set("?", {Status.SUCCEEDS: "0", Status.FAILS: "1"}.get(status, unknown("?")))
        return status

    def _ask(self, nodes: Sequence[Node]) -> Status:
        self.asking_depth += 1
        try:
            return self.follow_all(nodes)
        finally:
            self.asking_depth -= 1

    def follow_all(self, nodes: Sequence[Node]) -> Status:
        statuses = [self.follow(node) for node in nodes if node.is_named and node.type != "comment"]
        return statuses[-1] if statuses else Status.SUCCEEDS

    def in_a_subshell(self, follow: Callable[[], Status]) -> Status:
        own, self.variables = self.variables, self.variables.copy()
        try:
            return follow()
        except Jump:
            return Status.UNKNOWN
        finally:
            self.variables = own

    def _either(self, *branches: Callable[[], object]) -> None:
        """A branch that leaves the script has no say in what follows."""
        own, ends = self.variables, []
        self.doubtful_depth += 1
        for branch in branches:
            self.variables = own.copy()
            try:
                branch()
                ends.append(self.variables)
            except Exit:
                continue
            except Jump:
                self.doubtful_returns += 1
                ends.append(self.variables)
        self.doubtful_depth -= 1
        self.variables = own
        if not ends:
            self.leave()
            return
        own.become(ends[0], ends[0])
        for other in ends[1:]:
            own.become(own, other)

    def _redirected(self, node: Node) -> Status:
        body = node.child_by_field_name("body")
        redirects = node.children_by_field_name("redirect")
        # The parser takes the words that follow `> file` for more files.
        more = [text_of(word) for each in redirects for word in each.children_by_field_name("destination")[1:]]
        if body and body.type == "command":
            status = self._noted(self.simple(body, " ".join(more)))
        else:
            status = self.follow(body) if body else Status.SUCCEEDS
        self.redirected(redirects)
        return status

    def _list(self, node: Node) -> Status:
        left, joint, right = (child for child in node.children if child.type != "comment")
        status = self.follow(left)
        going_on = (Status.SUCCEEDS, Status.SHOULD_SUCCEED) if joint.type == "&&" else (Status.FAILS,)
        if status in going_on:
            return self.follow(right)
        if status in (Status.UNKNOWN, Status.SHOULD_SUCCEED):
            self._either(lambda: self.follow(right), lambda: None)
        return status

    def _if(self, node: Node, others: list[Node]) -> None:
        own = [child for child in node.children if child.type not in ("elif_clause", "else_clause")]
        then = next((at for at, child in enumerate(own) if child.type == "then"), len(own))
        status = self._ask(own[:then])
        branches = (lambda: self.follow_all(own[then:]), lambda: self._else(others))
        if status in (Status.SUCCEEDS, Status.FAILS):
            branches[status is Status.FAILS]()
        else:
            self._either(*branches)

    def _else(self, clauses: list[Node]) -> None:
        if clauses and clauses[0].type == "elif_clause":
            self._if(clauses[0], clauses[1:])
        else:
            self.follow_all(clauses)

    def _case(self, node: Node) -> None:
        value = self.words(text_of(node.child_by_field_name("value")), splits=False).as_one_value()
        branches = []
        for item in (child for child in node.named_children if child.type == "case_item"):
            patterns = item.children_by_field_name("value")
            body = functools.partial(self.follow_all, [child for child in item.named_children if child not in patterns])
            branches.append(body)
            texts = (self.words(text_of(each), splits=False).as_one_value() for each in patterns)
            if not is_unknown(value) and any(fnmatchcase(as_the_shell_sees(value), text) for text in texts):
                body()
                return
        if is_unknown(value) and branches:
            self._either(*branches)

    def _loop(self, node: Node) -> None:
        body = node.named_children[-1]
        if node.type == "for_statement":
            listed = " ".join(map(text_of, node.children_by_field_name("value"))) or '"$@"'
            listed = re.sub(r"\{(\d{1,3})\.\.(\d{1,3})}", _counted_out, listed)
            for value in self.words(listed).all_words()[:_MOST_ROUNDS]:
                self.variables.set(text_of(node.child_by_field_name("variable")), value)
                with suppress(Continue):
                    self.follow(body)
            return
        ending = Status.SUCCEEDS if text_of(node).startswith("until") else Status.FAILS
        for _ in range(_MOST_ROUNDS):
            before = self.variables.copy()
            status = self.follow_all(node.named_children[:-1]) if node.type == "while_statement" else Status.UNKNOWN
            if status is ending:
                return
            if status not in (Status.SUCCEEDS, Status.FAILS):
                self._either(lambda: self.follow(body), lambda: None)
                return
            with suppress(Continue):
                self.follow(body)
            if (before.arrays, before.arguments) == (self.variables.arrays, self.variables.arguments):
                return
