"""Whether a connection leaves this machine, and so needs verified TLS."""

import ipaddress


def is_this_machine(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "127.0.0.1").is_loopback
    except ValueError:
        return host == "localhost" or str(host).startswith("/")
