import textwrap

import pytest

from hotfire.common.errors import UserError
from hotfire.matrix.command import build_command
from hotfire.matrix.plan import plan


def cells_of(folder, text, **options):
    path = folder / "m.yaml"
    path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
    return plan([str(path)], **options)


def words_of(folder, text, **options):
    return [build_command(cell).words for cell in cells_of(folder, text, **options)]


def problems_of(folder, text, **options):
    with pytest.raises(UserError) as raised:
        cells_of(folder, text, **options)
    return str(raised.value).replace(f"{folder}/", "")
