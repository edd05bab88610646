"""Stand-ins for the values that a deployment does not hold, and that hotfire cannot work out.

A gap travels inside the text that it is part of. So it matters only if that text reaches the engine: nobody is
asked for a port that hotfire replaces anyway.
"""

import re

GAP = re.compile(r"\u2039(\??)([^\u2039\u203a]*)\u203a")
_UNSET = re.compile(r"\u2039(?!\?)[^\u2039\u203a]*\u203a")
# Such a variable is for whatever else a user may want to pass, and is most often left empty.
_FOR_EXTRAS = re.compile(r"(?i)extra|additional|(^|_)(args?|opts?|options|flags?|params)$")


def unset(name: str) -> str:
    """For a variable or an argument that is not set here."""
    return f"\u2039{name}\u203a"


def unknown(name: str) -> str:
    """For a value that only running something would give."""
    return f"\u2039?{name}\u203a"


def is_unknown(text: str) -> bool:
    return "\u2039?" in text


def has_gap(text: str) -> bool:
    return bool(GAP.search(text))


def as_the_shell_sees(text: str) -> str:
    """With nothing for each variable that is not set."""
    return _UNSET.sub("", text)


def is_unset_extra(word: str) -> bool:
    found = GAP.fullmatch(word)
    return bool(found and not found[1] and _FOR_EXTRAS.search(found[2]))


def how_to_fill(gap: re.Match[str], flag: str = "") -> str:
    """What it stands for, and how the user gives that. `flag` is the one whose value it is."""
    is_computed, name = gap.groups()
    in_the_matrix = f"give {flag} under args" if flag else "write it out in the file"
    if name.startswith("<"):
        return f"a value in place of {name}: {in_the_matrix}"
    if re.fullmatch(r"\$\d+", name):
        return (
            f"the script's argument {name[1:]}: add it to deployment, as in {{file: serve.sh, args: [first, second]}}"
        )
    if not name.isidentifier():
        return f"what {name} prints, since hotfire runs no script: {in_the_matrix}"
    if is_computed:
        return f"the variable {name}, which only running the script would give: export it"
    return f"the variable {name}: export it"
