"""A git remote's address, in one spelling for all the URLs that reach the same repository."""

import contextlib
import os
import re
import subprocess
from urllib.parse import unquote

from memd import git

_URL = re.compile(
    r"(?P<scheme>[\w+.-]+)://(?:[^/]*@)?(?P<host>\[[^]/]*\]|[^/:]*)(?::\d*)?(?P<path>/(?s:.*))?"
)
_SCP = re.compile(r"(?:(?P<user>[^/@:]*)@)?(?P<host>\[[^]/]*\]|[^/:]+):(?P<path>.*)")
_SAME_PLACE = {
    r"^(?:ssh|altssh|www)\.(github\.com|gitlab\.com|bitbucket\.org)/": r"\1/",
    r"^ssh\.dev\.azure\.com/v3/([^/]+/[^/]+)/": r"dev.azure.com/\1/_git/",
}
"""The other addresses under which the large hosts serve a repository."""
# Over HTTP, a token may stand in place of the user's name. Over ssh, the name is needed and is no secret.
_CREDENTIALS = re.compile(r"(ssh://[^/@:\s]+)(?::[^/\s]*)?(@)|(?<=://)[^/\s]+@")
_SSH_SECONDS = 2.0


def shown(text: str) -> str:
    """Return `text` without the credentials of any URL in it, so that it is safe to show."""
    return _CREDENTIALS.sub(r"\1\2", text)


def of_url(url: str, folder: str = "/") -> str:
    """Return the address of `url`, with no protocol, credentials or port. A path starts in `folder`."""
    if found := _URL.fullmatch(url):
        host, path, is_ssh = found["host"], found["path"] or "", "ssh" in found["scheme"]
    elif found := _SCP.fullmatch(url):
        host, path, is_ssh = found["host"], found["path"], True
        if found["user"] not in (None, "git") and not path.startswith(("/", "~")):
            path = f"~{found['user']}/{path}"  # It starts in that user's home folder.
    else:
        host, path, is_ssh = "", url, False
    if not host or url.startswith("file:"):
        return _without_suffix(
            os.path.realpath(os.path.join(folder, os.path.expanduser(unquote(path) if found else path)))
        )
    host = _behind_alias(host.strip("[]")) if is_ssh else host.strip("[]")
    address = _without_suffix(f"{host}/{unquote(path).lstrip('/').removeprefix('~/')}".lower())
    for pattern, usual in _SAME_PLACE.items():
        address = re.sub(pattern, usual, address)
    return address


def _without_suffix(address: str) -> str:
    return address.rstrip("/").removesuffix(".git").rstrip("/")


def _behind_alias(host: str) -> str:
    """Return the name that the user's ssh config gives this host. ssh connects to nothing for that."""
    with contextlib.suppress(OSError, ValueError, subprocess.TimeoutExpired):
        settings = subprocess.run(
            ["ssh", "-G", "--", host], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SSH_SECONDS
        ).stdout
        if found := re.search(r"(?m)^hostname (\S+)", os.fsdecode(settings)):
            return found[1]
    return host


def of_checkout(checkout: str) -> str | None:
    """Return the address of `origin`, or of the only remote. A fork's `upstream` is another repository."""
    urls = git.remotes(checkout)
    url = urls.get("origin") or (urls.popitem()[1] if len(urls) == 1 else None)
    return of_url(url, checkout) if url else None
