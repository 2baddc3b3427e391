"""Reads what cert-manager has issued."""

from base64 import b64decode

from linkerd_stack.cluster.client import Client, api_path


def certificate_in(client: Client, namespace: str, secret_name: str) -> str:
    """The PEM chain of a TLS Secret, or nothing. Its key goes no further than this function."""
    secret = client.get(api_path("v1", "secrets", namespace, secret_name)) or {}
    return b64decode(secret.get("data", {}).get("tls.crt", "")).decode(errors="replace")
