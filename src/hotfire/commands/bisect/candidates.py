"""The versions that a bisection chooses among."""

from collections.abc import Callable

from hotfire.commands.search_trials import Search
from hotfire.common.errors import RunnerError, UserError
from hotfire.sources.commits import Commits
from hotfire.sources.published import ANY_VERSION, can_be_listed, published_between


def find_candidates(
    search: Search,
    older: str | None,
    newer: str | None,
    commits: Commits | None,
    discover: bool,
    say: Callable[[str], None],
) -> list[str]:
    """The versions to search, oldest first.

    Ends with no listed version between them mean: look for what is published.
    """
    try:
        listed = list(dict.fromkeys(cell.version for cell in search.cells()))
    except UserError:
        # With both ends given, the matrix need not list any version.
        if not (older and newer):
            raise
        listed = []
    ends_given = older or newer
    older, newer = older or listed[0], newer or listed[-1]
    if older == newer:
        raise UserError(f"both ends are {older}; list several versions in the matrix, or give --good and --bad")
    if commits:
        return commits.between(older, newer)
    both_listed = older in listed and newer in listed
    if both_listed and listed.index(older) > listed.index(newer):
        raise UserError(f"the matrix lists {newer} before {older}; swap --good and --bad, or use --find-fix")
    between = listed[listed.index(older) : listed.index(newer) + 1] if both_listed else []
    if not discover and between and (len(between) > 2 or not ends_given):
        return between
    try:
        template = search.cells([ANY_VERSION])[0]
        if not discover and between and not can_be_listed(template):
            return between
        return published_between(template, older, newer)
    except (RunnerError, UserError) as error:
        if discover or not between:
            raise
        say(f"Only the listed versions are tried: {error}")
        return between
