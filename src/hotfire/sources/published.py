"""The versions that a registry, a conda channel or a package index has between two ends."""

import re
from collections.abc import Iterable

from hotfire.common.errors import UserError
from hotfire.engines.versions import release_of, shape_of
from hotfire.matrix.cell import Cell

# Planning with this as the version leaves the placeholder where the matrix has it.
ANY_VERSION = "{version}"


def can_be_listed(template: Cell) -> bool:
    settings = template.settings
    return ANY_VERSION in (settings.image or "").rpartition(":")[2] or bool(_pinned((*settings.conda, *settings.pip)))


def _pinned(specs: Iterable[str]) -> str | None:
    return next(
        (
            spec
            for spec in specs
            if re.search(r"=\s*\{version\}", spec)
            and "://" not in spec.partition("::")[2]
            and not spec.endswith(".whl")
        ),
        None,
    )


def published_between(template: Cell, older: str, newer: str) -> list[str]:
    """The published versions from one end to the other.

    Only names of the ends' own form count: `v1.2-cu12` does not bring `v1.3-rocm`.
    """
    low, high = release_of(older), release_of(newer)
    if low is None or high is None:
        raise UserError(
            f"{older if low is None else newer} is no release, "
            "so nothing can be ordered by it; list the versions, or use --repo"
        )
    if low >= high:
        raise UserError(f"{older} is not older than {newer}; swap --good and --bad, or use --find-fix")
    shapes = {shape_of(older), shape_of(newer)}
    with_previews = low.is_prerelease or high.is_prerelease
    between = {
        release: name
        for name in sorted(_published(template), key=lambda name: (shape_of(name) == shape_of(newer), len(name)))
        if (release := release_of(name)) and low < release < high and shape_of(name) in shapes
        if (with_previews or not release.is_prerelease) and not _is_alias(name, older, newer)
    }
    return [older, *(between[release] for release in sorted(between)), newer]


def published_after(template: Cell, name: str) -> list[str]:
    """The later releases of this one's form, oldest first. For a name that is no release, all plain ones."""
    own = release_of(name)
    shapes = {shape_of(name)} if own else {("", ""), ("v", "")}
    later = {
        release: each
        for each in sorted(_published(template), key=len)
        if (release := release_of(each)) and not release.is_prerelease and (own is None or release > own)
        if shape_of(each) in shapes and not _is_alias(each, name)
    }
    return [later[release] for release in sorted(later)]


def _is_alias(name: str, *ends: str) -> bool:
    """Whether a tag is shorter than the ends. A tag such as `3.3` moves with its last patch release."""
    return all(name.count(".") < min(end.count("."), 2) for end in ends)


def _published(template: Cell) -> list[str]:
    settings = template.settings
    repository, _, tag = (settings.image or "").rpartition(":")
    if ANY_VERSION in tag:
        from hotfire.sources.registry import list_tags

        pattern = re.compile(re.escape(tag).replace(re.escape(ANY_VERSION), "(.+)"))
        return [match[1] for name in list_tags(repository) if (match := pattern.fullmatch(name))]
    if spec := _pinned(settings.conda):
        from hotfire.packages.conda import channel_versions

        return channel_versions(re.sub(r"\s*=+\s*\{version\}=?", " * ", spec).strip())
    if requirement := _pinned(settings.pip):
        from hotfire.sources.venv import index_versions

        return index_versions(template, re.split(r"[\[=\s]", requirement)[0])
    raise UserError(
        "no image tag, conda spec or pip requirement holds {version}; list the versions in the matrix, or use --repo"
    )
