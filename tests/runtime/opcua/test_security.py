"""Certificates, users, and the validation of the configuration."""

import os
import stat

import pytest
from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole
from runtime.opcua.controller import Controller
from runtime.opcua.helpers import OK, create_joint, run_source, wait_for_outputs

from spr_runtime.cli.opcua import create_source
from spr_runtime.errors import InputError
from spr_runtime.opcua.client import create_certificate

pytestmark = pytest.mark.anyio
PASSWORD = "pässword 1"
URL = "opc.tcp://127.0.0.1"


class UserManager:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) == ("spr", PASSWORD) else None


@pytest.fixture
def credentials(tmp_path):
    create_certificate(tmp_path / "server.pem", tmp_path / "server_key.pem", "urn:freeopcua:python:server")
    (tmp_path / "password.txt").write_text(f"{PASSWORD}\r\n", encoding="utf-16")  # as PowerShell 5.1 writes it
    files = {"certificate": "spr.der", "private_key": "spr_key.pem", "server_certificate": "server.pem"}
    return {
        "security": {name: tmp_path / file for name, file in files.items()},
        "user": {"name": "spr", "password_file": tmp_path / "password.txt"},
    }


@pytest.mark.slow
async def test_source_needs_correct_password_and_server_certificate(credentials, tmp_path, monkeypatch):
    controller = Controller(UserManager())
    await controller.initialize()
    controller.server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    await controller.server.load_certificate(tmp_path / "server.pem")
    await controller.server.load_private_key(tmp_path / "server_key.pem")
    await controller.start()
    try:
        async with run_source(controller.url, **credentials):
            await controller.publish_result(controller.convert_joint(create_joint("OK"), 1))
            await wait_for_outputs(controller, "R1", OK)
        assert os.name != "posix" or stat.S_IMODE((tmp_path / "spr_key.pem").stat().st_mode) == 0o600

        monkeypatch.setattr(
            "spr_runtime.opcua.client.REQUEST_TIMEOUT_SECONDS", 2
        )  # it cannot decrypt, and does not reply
        other_server = credentials["security"] | {"server_certificate": tmp_path / "spr.der"}
        wrong_user = credentials["user"] | {"name": "other"}
        for change in ({"security": other_server}, {"user": wrong_user}):
            async with run_source(controller.url, "opcua_disconnected", **credentials | change) as station:
                assert not station.list_events("opcua_connected") and PASSWORD not in str(station.events)
    finally:
        await controller.server.stop()


@pytest.mark.slow
async def test_source_sends_no_password_as_plain_text(controller, credentials):
    async with run_source(controller.url, "opcua_disconnected", user=credentials["user"]) as station:
        assert "would receive the password unencrypted" in station.events[0][1]["cause"]


@pytest.mark.parametrize(
    ("url", "text", "message"),
    [
        ("http://127.0.0.1", "", "must have the form opc.tcp://HOST:PORT"),
        ("opc.tcp://spr:secret@127.0.0.1", "", "without a user name or a password$"),
        (None, "", "needs --opcua-source"),
        (URL, "[values\n", "line 1"),
        (URL, "values.stack = 'Stack'", "values.stack: Extra inputs"),
        (URL, "values.stack_mm.unit = 'kN'", "values.stack_mm.unit: Input should be 'mm'"),
        (URL, "outputs.verdict = 'ns=2;i=1'", "outputs.id: Field required"),
        (URL, "outputs = {id = 'Id', verdict = 'ns=2;i=1'}", "outputs.id must be a NodeId"),
        (URL, "outputs = {id = 'ns=2;i=1', verdict = 'ns=2;i=1'}", "two outputs have the NodeId"),
        (URL, "security = {certificate='a', private_key='b', server_certificate='opcua.toml'}", "not a certificate"),
    ],
)
def test_create_source_rejects_invalid_configuration(tmp_path, url, text, message):
    (tmp_path / "opcua.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(InputError, match=message):
        create_source(url, tmp_path / "opcua.toml")
