"""The access policy, and how `spr serve` configures it. No test listens on any address but loopback."""

import pytest
from runtime.service.helpers import TOKEN

from spr_runtime.service import server
from spr_runtime.service.access import AccessPolicy


@pytest.fixture
def started_policies(monkeypatch):
    """The access policy of each service that the command would have started."""
    policies = []
    monkeypatch.setattr(server, "run_server", lambda context, access, *_, **__: policies.append(access))
    return policies


@pytest.mark.parametrize(
    "options",
    [("--host", "0.0.0.0"), ("--host", "::"), ("--host", ""), ("--host", "pc.example"), ("--allow-host", "pc.example")],
)
def test_serve_requires_token_beyond_loopback(command_runner, started_policies, options):
    status, output = command_runner("serve", *options)
    assert (status, started_policies) == (2, [])
    assert "SPR_TOKEN" in output.err


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_serve_reads_token_from_file_or_environment(command_runner, started_policies, monkeypatch, tmp_path, encoding):
    (tmp_path / "token").write_text(f"{TOKEN}\r\n", encoding=encoding)
    command_runner("serve")
    command_runner("serve --host 0.0.0.0 --token-file", tmp_path / "token")
    monkeypatch.setenv("SPR_TOKEN", TOKEN)
    command_runner("serve --host ::")
    assert started_policies == [AccessPolicy("127.0.0.1"), AccessPolicy("0.0.0.0", TOKEN), AccessPolicy("::", TOKEN)]


@pytest.mark.parametrize("file_name", ["empty", "missing"])
def test_serve_rejects_unusable_token_file(command_runner, started_policies, tmp_path, file_name):
    (tmp_path / "empty").touch()
    status, _ = command_runner("serve --token-file", tmp_path / file_name)
    assert (status, started_policies) == (2, [])


def test_serve_rejects_short_token(command_runner, started_policies, monkeypatch):
    monkeypatch.setenv("SPR_TOKEN", "short")
    assert "at least 16" in command_runner("serve")[1].err
    assert not started_policies


@pytest.mark.parametrize(
    ("host", "allowed_on_loopback", "allowed_on_network"),
    [
        ("127.0.0.1:8000", True, True),
        ("LOCALHOST", True, True),
        ("[::1]:8000", True, True),
        ("192.0.2.7:8000", False, True),
        ("Line.Example:443", False, True),
        ("other.example", False, False),
        ("127.0.0.1.other.example", False, False),
        ("localhost:80@other.example", False, False),
        ("", False, False),
    ],
)
def test_policy_allows_only_known_hosts(host, allowed_on_loopback, allowed_on_network):
    assert AccessPolicy().is_host_allowed(host) == allowed_on_loopback
    assert AccessPolicy("0.0.0.0", TOKEN, ["line.example"]).is_host_allowed(host) == allowed_on_network
