"""Creation of an asyncua client with its certificates and its user."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from asyncua import Client, ua
from asyncua.crypto import cert_gen, security_policies
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID

from spr_runtime.errors import InputError, SprError
from spr_runtime.opcua.config import Security, SourceConfig, read_bytes, read_text
from spr_runtime.storage import write_atomically

DEFAULT_PORT = 4840
REQUEST_TIMEOUT_SECONDS = 10
SESSION_TIMEOUT_MS = 30_000  # a controller has few sessions, and a lost connection occupies one for this long
CERTIFICATE_VALIDITY_DAYS = 3650
APPLICATION_NAME = "spr"
PEM_MARKER = b"-----BEGIN"


class _PasswordSafeClient(Client):
    """Raises where asyncua would send a password as plain text."""

    def server_policy(self, token_type: ua.UserTokenType) -> ua.UserTokenPolicy:
        policy = super().server_policy(token_type)
        is_encrypted = self.security_policy.Mode == ua.MessageSecurityMode.SignAndEncrypt
        is_plain_token = policy.SecurityPolicyUri == security_policies.SecurityPolicyNone.URI
        if token_type == ua.UserTokenType.UserName and is_plain_token and not is_encrypted:
            text = "the server would receive the password unencrypted; configure certificates"
            raise SprError(text, "opcua_password_unencrypted")
        return policy


class ClientFactory:
    """Validates the URL and loads the credentials once, and creates a client for each connection attempt."""

    def __init__(self, url: str, config: SourceConfig) -> None:
        self.url = _normalize_url(url)
        self._user = config.user and (config.user.name, read_text(config.user.password_file).rstrip("\r\n"))
        self._application_uri = f"urn:{socket.gethostname()}:{APPLICATION_NAME}"
        self._create_policy: Callable[[], security_policies.SecurityPolicy] = security_policies.SecurityPolicyNone
        if config.security:
            self._load_certificates(config.security)

    def create_client(self) -> Client:
        client = _PasswordSafeClient(self.url, timeout=REQUEST_TIMEOUT_SECONDS)
        client.name = client.description = APPLICATION_NAME
        client.application_uri = self._application_uri
        client.session_timeout = SESSION_TIMEOUT_MS
        client.security_policy = self._create_policy()
        client.uaclient.set_security(client.security_policy)
        if self._user:
            client.set_user(self._user[0])
            client.set_password(self._user[1])
        return client

    def _load_certificates(self, security: Security) -> None:
        server_certificate = _load_certificate(security.server_certificate)
        if not security.certificate.exists() and not security.private_key.exists():
            create_certificate(security.certificate, security.private_key, self._application_uri)
        certificate = _load_certificate(security.certificate)
        private_key = _load_private_key(security.private_key)
        if certificate.public_key() != private_key.public_key():
            text = f"{security.private_key} is not the key of {security.certificate}"
            raise InputError(text, "opcua_key_mismatch", path=str(security.private_key))
        with suppress(x509.ExtensionNotFound, IndexError):  # a server requires the application's URI to match this one
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            self._application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
        policy_type = getattr(security_policies, f"SecurityPolicy{security.policy}")
        mode = ua.MessageSecurityMode.SignAndEncrypt
        self._create_policy = lambda: policy_type(server_certificate, certificate, private_key, mode)


def create_certificate(certificate_path: Path, key_path: Path, application_uri: str) -> None:
    """Write a self-signed application certificate, and its key with permissions for the owner only."""
    key = cert_gen.generate_private_key()
    names = [
        x509.UniformResourceIdentifier(application_uri),
        x509.DNSName(socket.gethostname().encode("idna").decode()),
    ]
    usages = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
    certificate = cert_gen.generate_self_signed_app_certificate(
        key, APPLICATION_NAME, {}, names, usages, CERTIFICATE_VALIDITY_DAYS
    )
    encoding = serialization.Encoding.PEM if certificate_path.suffix.lower() == ".pem" else serialization.Encoding.DER
    previous_umask = os.umask(0o077)
    try:
        write_atomically(key_path, cert_gen.dump_private_key_as_pem(key))
    finally:
        os.umask(previous_umask)
    write_atomically(certificate_path, certificate.public_bytes(encoding))


def _normalize_url(url: str) -> str:
    """Return `url` with a port. Messages never quote it, because it may contain a password."""
    text = "the OPC UA URL must have the form opc.tcp://HOST:PORT, without a user name or a password"
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        raise InputError(text, "invalid_opcua_url") from None
    if parts.scheme != "opc.tcp" or not parts.hostname or "@" in url:
        raise InputError(text, "invalid_opcua_url")
    return (parts if port else parts._replace(netloc=f"{parts.netloc}:{DEFAULT_PORT}")).geturl()


def _load_certificate(path: Path) -> x509.Certificate:
    content = read_bytes(path)
    try:
        return (x509.load_pem_x509_certificate if PEM_MARKER in content else x509.load_der_x509_certificate)(content)
    except ValueError as error:
        text = f"{path} is not a certificate in PEM or DER format"
        raise InputError(text, "invalid_certificate", path=str(path)) from error


def _load_private_key(path: Path) -> PrivateKeyTypes:
    content = read_bytes(path)
    load_key = serialization.load_pem_private_key if PEM_MARKER in content else serialization.load_der_private_key
    try:
        return load_key(content, None)
    except (TypeError, ValueError) as error:
        text = f"{path} is not an unencrypted private key in PEM or DER format"
        raise InputError(text, "invalid_private_key", path=str(path)) from error
