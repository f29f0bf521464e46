"""Access control: the listening address, the allowed host names and bearer token authentication."""

import hashlib
import hmac
import ipaddress
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from spr_runtime.errors import InputError

LOOPBACK = "127.0.0.1"
MIN_TOKEN_LENGTH = 16
TOKEN_VARIABLE = "SPR_TOKEN"
_HOST_PATTERN = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::[0-9]{1,5})?")


@dataclass(frozen=True)
class AccessPolicy:
    host: str = LOOPBACK
    token: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    """Additional host names that clients use, such as the name of a proxy."""

    def __post_init__(self) -> None:
        for name in self.allowed_hosts:
            if _parse_hostname(name) is None:
                text = f"{name!r} is not a host name; expected a name such as rivets.example.com"
                raise InputError(text, "invalid_host_name", host=name)
        if self.token is None and not self.is_loopback_only:
            text = f"a service that other machines can reach needs a token: set {TOKEN_VARIABLE}"
            raise InputError(text, "token_required", host=self.host)
        if self.token is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", self.token):
            text = f"the token must have at least {MIN_TOKEN_LENGTH} ASCII characters and no spaces"
            raise InputError(text, "invalid_token", min_length=MIN_TOKEN_LENGTH)

    @property
    def is_loopback_only(self) -> bool:
        return _is_loopback(self.host) and not self.allowed_hosts

    def is_host_allowed(self, host_header: str) -> bool:
        """Reject unknown names, because another site can point its own name at this machine (DNS rebinding)."""
        name = _parse_hostname(host_header)
        if name is None:
            return False
        if _is_loopback(name):
            return True
        if self.is_loopback_only:
            return False
        if _parse_ip_address(name) is not None:
            return True
        return name in map(_parse_hostname, (self.host, socket.gethostname(), *self.allowed_hosts))

    def authenticate_header(self, authorization: str) -> bool:
        """Return whether an Authorization header carries the bearer token. Without a token, every header passes."""
        if self.token is None:
            return True
        scheme, _, credentials = authorization.partition(" ")
        # Digests have a fixed length, so the comparison time does not reveal the token's length either.
        is_match = hmac.compare_digest(_hash_token(credentials.strip()), _hash_token(self.token))
        return is_match and scheme.lower() == "bearer"


def _hash_token(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _parse_hostname(host: str) -> str | None:
    """Return `host` in lower case without its port and IPv6 brackets, or None if it is malformed."""
    match = _HOST_PATTERN.fullmatch(host.lower())
    return match["ipv6"] or match["name"] if match else None


@lru_cache(maxsize=64)
def _parse_ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _parse_ip_address(name)
    return address.is_loopback if address else name.lower() == "localhost"
