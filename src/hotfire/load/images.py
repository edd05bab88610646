"""Pictures for vision models: a different one for each request, so that no cache absorbs them."""

import base64
import random
import struct
import zlib

# A server that drops an image may leave a short tag in its place.
LEAST_IMAGE_TOKENS = 16
_TILE = 32


def image_url(width: int, height: int, rng: random.Random) -> str:
    """A PNG of coloured tiles, as a data URL."""
    rows = []
    for top in range(0, height, _TILE):
        line = b"".join(rng.randbytes(3) * _TILE for _ in range(0, width, _TILE))[: width * 3]
        rows.append((b"\0" + line) * min(_TILE, height - top))
    return png_url(width, height, b"".join(rows))


def png_url(width: int, height: int, lines: bytes, *, has_alpha: bool = False) -> str:
    """Each line of pixels begins with the byte of its filter."""
    sections = (
        (b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 6 if has_alpha else 2, 0, 0, 0)),
        (b"IDAT", zlib.compress(lines, 1)),
        (b"IEND", b""),
    )
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in sections
    )
    return "data:image/png;base64," + base64.b64encode(png).decode()
