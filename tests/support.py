"""What the tests of the core share: roots of every kind, and short ways to check and run settings."""

import runpy
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.x509.oid import NameOID

from components import LinkerdMesh
from linkerd_stack.checks.review import review_settings
from linkerd_stack.testing import run_program
from tests.lab.pki import Credential
from tests.lab.programs import CHECKOUT


def root(
    name="root.example", *, days=3650, starts_in=-400, key=None, ca=True, path_length=None, signer=None, digest=None
):
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    issuer, signing_key = (signer.certificate.subject, signer.key) if signer else (subject, key)
    now = datetime.now(UTC)
    start, end = now + timedelta(days=starts_in), now + timedelta(days=days)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), start, end)
    builder = builder.add_extension(x509.BasicConstraints(ca, path_length), critical=True)
    digest = None if isinstance(signing_key, ed25519.Ed25519PrivateKey) else digest or hashes.SHA256()
    return Credential(key, builder.sign(signing_key, digest))


def signing(credential, authority="trust", name="mine"):
    """Settings in which this root is the only one, with its key."""
    roots = [{"name": name, "certificate": credential.certificate_pem}]
    return {authority: {"roots": roots}, f"{authority}Keys": {name: credential.key_pem}}


def findings(settings):
    return review_settings(settings).findings


def codes(settings):
    return [(finding.code, finding.path) for finding in findings(settings)]


def deploy(settings=None, **options):
    return run_program(lambda: LinkerdMesh("linkerd", settings), **options)


def run_main(config=None, **options):
    """The real __main__.py, with none of the stack files that a user may have edited."""
    return run_program(lambda: runpy.run_path(str(CHECKOUT / "__main__.py")), config, **options)


def values_of(settings=None, release="linkerd-control-plane"):
    return deploy(settings).releases[release].inputs["values"]
