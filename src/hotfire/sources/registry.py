"""Lists an image's tags, by the registry's HTTP API."""

import re
from urllib.parse import urljoin, urlsplit

import docker.auth
import docker.errors
import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from hotfire.common.errors import RunnerError
from hotfire.common.text import excerpt

_PAGE = 1000
_MOST_PAGES = 1000
_LONGEST_PAUSE_S = 60


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        return min(super().parse_retry_after(retry_after), _LONGEST_PAUSE_S)


def list_tags(repository: str) -> list[str]:
    try:
        with requests.Session() as session:
            retry = _Retry(
                total=4,
                connect=1,
                other=0,
                backoff_factor=0.5,
                status_forcelist=(429, 502, 503, 504),
                raise_on_status=False,
            )
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            return _Registry(session, repository).tags()
    except (OSError, ValueError, KeyError, docker.errors.DockerException) as error:
        limited = getattr(getattr(error, "response", None), "status_code", None) == 429
        fix = (
            "its rate limit is reached; log in with docker login, or wait"
            if limited
            else "check the name, the network and docker login"
        )
        raise RunnerError(f"the tags of {repository} could not be listed ({excerpt(str(error), 200)}); {fix}") from None


class _Registry:
    def __init__(self, session: requests.Session, repository: str) -> None:
        host, name = docker.auth.resolve_repository_name(repository)
        login = {
            key.lower(): value for key, value in (docker.auth.load_config().resolve_authconfig(host) or {}).items()
        }
        self._login = (login["username"], login["password"]) if login.get("password") else None
        if host == docker.auth.INDEX_NAME:
            host, name = "registry-1.docker.io", name if "/" in name else f"library/{name}"
        # As in Docker, a registry on this host needs no TLS.
        is_local = re.match(r"(localhost|127\.[\d.]+)(:|$)", host)
        self._first_page = f"{'http' if is_local else 'https'}://{host}/v2/{name}/tags/list?n={_PAGE}"
        self._scope = f"repository:{name}:pull"
        self._session = session
        self._headers: dict[str, str] = {}

    def tags(self) -> list[str]:
        tags: dict[str, None] = {}
        url = self._first_page
        for _ in range(_MOST_PAGES):
            response = self._get(url)
            page = [tag for tag in response.json()["tags"] or () if tag not in tags]
            tags |= dict.fromkeys(page)
            if link := response.links.get("next"):
                url = urljoin(url, link["url"])
                if urlsplit(url).netloc != urlsplit(self._first_page).netloc:
                    raise ValueError("its next page is on another host")
            elif len(page) >= _PAGE:
                url = f"{self._first_page}&last={page[-1]}"
            else:
                return list(tags)
        raise ValueError("its pages have no end")

    def _get(self, url: str) -> requests.Response:
        response = self._session.get(url, headers=self._headers, timeout=30)
        # A token lasts about a minute, so any page may need a new one.
        if response.status_code == 401:
            challenge = response.headers.get("WWW-Authenticate", "")
            if challenge.lower().startswith("bearer"):
                self._headers = {"Authorization": f"Bearer {self._token(challenge)}"}
            response = self._session.get(
                url, headers=self._headers, auth=None if self._headers else self._login, timeout=30
            )
        response.raise_for_status()
        return response

    def _token(self, challenge: str) -> str:
        fields = {"scope": self._scope, **dict(re.findall(r'(\w+)="([^"]*)"', challenge))}
        response = self._session.get(fields.pop("realm"), params=fields, auth=self._login, timeout=30)
        response.raise_for_status()
        return str(response.json().get("token") or response.json()["access_token"])
