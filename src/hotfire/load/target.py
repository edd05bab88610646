"""A server to send requests to."""

import os
import re
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, urlsplit

from hotfire import __version__
from hotfire.common.errors import UserError


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    secure: bool = False
    # What comes before /v1, for a server behind a gateway.
    prefix: str = ""
    api_key: str | None = field(default=None, repr=False)

    @classmethod
    def from_url(cls, url: str, api_key: str | None = None) -> "Target":
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            port = parts.port
            host = (parts.hostname or "").encode("idna").decode()
        except ValueError:
            host = ""
        if not re.fullmatch(r"[\w.:-]+", host) or parts.scheme not in ("http", "https"):
            raise UserError("the URL is not understood; write it like http://127.0.0.1:8000")
        if parts.username or parts.query:
            raise UserError("the URL holds a login or a query; leave it out, and give a key with --api-key")
        if api_key and not re.fullmatch(r"[ -~]+", api_key := api_key.strip()):
            raise UserError("the API key holds a line break or other than ASCII; copy it again")
        prefix = re.sub(r"(/v1(/chat/completions|/completions|/embeddings|/rerank|/models)?)?/*$", "", parts.path)
        secure = parts.scheme == "https"
        return cls(host, port or (443 if secure else 80), secure, quote(prefix, safe="/%:@"), api_key)

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self.secure else 80) else f"{host}:{self.port}"

    def url(self, path: str = "") -> str:
        return f"{'https' if self.secure else 'http'}://{self.authority}{self.prefix}{path}"

    @cached_property
    def headers(self) -> dict[str, str]:
        return {
            "User-Agent": f"hotfire/{__version__}",
            "Accept-Encoding": "identity",
            # llama.cpp fails about one request in six on a connection that has carried a stream.
            "Connection": "close",
            **({"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}),
        }

    @property
    def ca_file(self) -> str | None:
        return os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE")

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        return ssl.create_default_context(cafile=self.ca_file) if self.secure else None

    def post(self, path: str, body: bytes) -> bytes:
        headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        return (
            f"POST {self.prefix}{path} HTTP/1.1\r\nHost: {self.authority}\r\n{headers}"
            "Accept: text/event-stream\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body
