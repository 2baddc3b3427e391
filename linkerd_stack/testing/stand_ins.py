"""The outputs that providers would add to a resource's inputs. Keys and certificates are real, and thrown away."""

from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from linkerd_stack import pki

SECRET_OUTPUTS = ("privateKeyPem",)

_SUBJECT_FIELDS = {"organizationalUnit": NameOID.ORGANIZATIONAL_UNIT_NAME, "commonName": NameOID.COMMON_NAME}


def provider_outputs(type_: str, name: str, inputs: dict[str, Any]) -> dict[str, Any]:
    if type_ == "tls:index/privateKey:PrivateKey":
        key = ec.generate_private_key(ec.SECP256R1())
        layout = serialization.PrivateFormat.TraditionalOpenSSL
        return {
            "privateKeyPem": key.private_bytes(
                serialization.Encoding.PEM, layout, serialization.NoEncryption()
            ).decode()
        }
    if type_ == "tls:index/selfSignedCert:SelfSignedCert":
        return {"certPem": _self_signed(inputs)}
    if type_ == "random:index/randomInteger:RandomInteger":
        return {"result": inputs["min"]}
    if type_.startswith("kubernetes:") and "metadata" in inputs:
        return {"metadata": {**inputs["metadata"], "uid": f"{name}-uid"}}
    return {}


def _self_signed(inputs: dict[str, Any]) -> str:
    key = pki.read_private_key(inputs["privateKeyPem"])
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    subject = inputs.get("subject", {})
    name = x509.Name(
        x509.NameAttribute(oid, subject[field]) for field, oid in _SUBJECT_FIELDS.items() if field in subject
    )
    start = datetime.now(UTC)
    end = start + timedelta(hours=inputs["validityPeriodHours"])
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), start, end)
    builder = builder.add_extension(x509.BasicConstraints(bool(inputs.get("isCaCertificate")), None), critical=True)
    return pki.to_pem(builder.sign(key, hashes.SHA256()))
