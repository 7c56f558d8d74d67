"""Who may talk to the server."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import os
import re
import secrets
import socket
from collections.abc import Sequence
from pathlib import Path

from traceanalyzer.decoding import decode
from traceanalyzer.errors import InputError

TOKEN_VARIABLE = "TRACEANALYZE_TOKEN"
_MIN_TOKEN_LENGTH = 16
_MAKE_TOKEN = 'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::\d{1,5})?")


class Access:
    def __init__(self, host: str, token: str | None, other_hosts: Sequence[str] = ()) -> None:
        if not token and (exposed := [name for name in (host, *other_hosts) if not _is_loopback(name.lower())]):
            hint = f"Set {TOKEN_VARIABLE} or give --token-file. {_MAKE_TOKEN}"
            raise InputError(exposed[0], "other machines could reach this address, so it needs an access token", hint)
        self.host = host
        self._token = token
        self._names = {name.lower() for name in (host, socket.gethostname())} if token else set()
        self._names |= {_name_in(name) or name for name in other_hosts}
        # Browsers send cookies to every port of a host, so the cookie is not the token, and ends with this process.
        self.session = secrets.token_urlsafe()

    @property
    def needs_token(self) -> bool:
        return bool(self._token)

    def knows_host(self, header: str) -> bool:
        """DNS rebinding needs a name of the attacker's, so an address or a name of our own is safe."""
        if not (name := _name_in(header)):
            return False
        return _is_loopback(name) or name in self._names or (self.needs_token and _address(name) is not None)

    def admits(self, authorization: str | None, cookie: str | None) -> bool:
        if not self._token:
            return True
        if authorization is not None:
            scheme, _, token = authorization.partition(" ")
            return scheme.lower() == "bearer" and _same(token.strip(), self._token)
        return _same(cookie or "", self.session)


def read_token(file: Path | None) -> str | None:
    """Never from the command line, which other users can list. Workers and nsys do not inherit the variable."""
    token = os.environ.pop(TOKEN_VARIABLE, None)
    if file:
        try:
            token = decode(file.read_bytes())
        except OSError as error:
            raise InputError(str(file), f"cannot be read ({error.strerror})", "Check the path.") from error
    if token is None:
        return None
    if not re.fullmatch(f"[!-~]{{{_MIN_TOKEN_LENGTH},1024}}", token := token.strip()):
        cause = f"an access token must have at least {_MIN_TOKEN_LENGTH} ASCII characters, without spaces"
        raise InputError(str(file or TOKEN_VARIABLE), cause, _MAKE_TOKEN)
    return token


def _same(given: str, secret: str) -> bool:
    """In constant time. Hashing first hides the length too."""
    return hmac.compare_digest(*(hashlib.sha256(text.encode(errors="replace")).digest() for text in (given, secret)))


def _name_in(header: str) -> str | None:
    match = _HOST.fullmatch(header.lower())
    return match and (match[1] or match[2])


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
