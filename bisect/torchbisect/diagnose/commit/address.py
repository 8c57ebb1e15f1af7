"""Where a package says that its repository is. Anyone can upload a package, so that is checked."""

from __future__ import annotations

import logging
import re
from urllib.parse import urlsplit

from packaging.metadata import parse_email

_log = logging.getLogger(__name__)

_PLAIN = re.compile(r"https?://[\w.-]+(:\d{1,5})?(/[\w~+][\w.~+-]*)+/?", re.ASCII)
_FORGE = re.compile(
    r"https?://(?:www\.)?(github\.com|gitlab\.com|codeberg\.org|bitbucket\.org)"
    r"/(?!sponsors/|orgs/)(\w[\w.-]*/\w[\w.-]*?)(?:\.git)?(?:[/#?].*)?",
    re.ASCII | re.IGNORECASE,
)
_SOURCE_LABEL = re.compile(r"source|repo|\bcode\b(?! of)|\bgit(hub|lab)?\b", re.IGNORECASE)


def in_metadata(metadata: str, wheel_url: str) -> str:
    """Return a link labelled as the source, or else any link into a well-known forge."""
    fields = parse_email(metadata)[0]
    links = fields.get("project_urls", {})
    for label, url in links.items():
        if _SOURCE_LABEL.search(label) and "report" not in label.lower():
            if home := web_page(url):
                return home
            if _is_safe(url, wheel_url):
                return url
            _log.debug("refused the repository address %r", url)
    others = (fields.get("home_page", ""), *links.values(), fields.get("download_url", ""))
    return next(filter(None, map(web_page, others)), "")


def web_page(url: str) -> str:
    """Return the front page of the repository that `url` leads into, if the forge is well known."""
    match = _FORGE.fullmatch(url)
    return f"https://{match[1].lower()}/{match[2]}" if match else ""


def _is_safe(url: str, wheel_url: str) -> bool:
    """HTTPS to a host with a public name will do, and so will the host that served the wheel."""
    if not _PLAIN.fullmatch(url):
        return False
    host = urlsplit(url).hostname or ""
    if host == urlsplit(wheel_url).hostname:
        return True
    _, dot, domain = host.rpartition(".")
    public = bool(dot) and domain.isalpha() and domain not in ("localhost", "local", "internal")
    return public and url.startswith("https:")
