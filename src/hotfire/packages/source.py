"""An engine that is ready to start."""

from msgspec import Struct


class Source(Struct, frozen=True, kw_only=True):
    # Changes whenever what would run does.
    id: str = ""
    image_id: str | None = None
    image_digest: str | None = None
    # The environment whose `bin` holds the command.
    prefix: str | None = None
    # Packages that go before those of `prefix`.
    python_path: str | None = None
    packages: dict[str, str] = {}
    entrypoint: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
