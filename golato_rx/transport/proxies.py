"""Finds the proxy that the environment names for an address."""

import base64
import contextlib
import ipaddress
import urllib.request
from urllib.parse import unquote, urlsplit


def proxy_for(url: str) -> str | None:
    """Give the proxy's URL, which may hold a password, or `None` for a direct connection."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if (
        not proxy
        or urllib.request.proxy_bypass(parts.netloc)
        or _is_exempt(parts.hostname or "", proxies.get("no", ""))
    ):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def host_of(proxy: str) -> str:
    """Give a proxy's host and port. It avoids `urlsplit`, since the variable may be no valid URL."""
    return proxy.partition("://")[2].rpartition("@")[2].rstrip("/")


def secrets_of(proxy: str) -> list[str]:
    login = proxy.partition("://")[2].rpartition("@")[0]
    return [login.rpartition(":")[2], base64.b64encode(unquote(login).encode(errors="replace")).decode()]


def _is_exempt(host: str, no_proxy: str) -> bool:
    """Match the entries of NO_PROXY that urllib does not read: address ranges, IPv6 addresses and `*.domain`."""
    for entry in no_proxy.lower().replace(",", " ").split():
        if entry == "*" or (entry.startswith("*.") and host.endswith(entry[1:])):
            return True
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
    return False
