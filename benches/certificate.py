"""A throwaway certificate, with which a service speaks HTTPS on loopback."""

from pathlib import Path

from .measure import command

FILE, KEY = "certificate.pem", "key.pem"


def make(folder: Path) -> str:
    """Returns the settings that name it, for a `parqway.toml` in the same folder."""
    command(
        *("openssl", "req", "-x509", "-nodes", "-days", "1", "-subj", "/CN=parqway-bench"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-out", folder / FILE, "-keyout", folder / KEY),
    )
    return f"[tls]\ncertificate = '{FILE}'\nkey = '{KEY}'"
