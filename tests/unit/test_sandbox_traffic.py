from typer.testing import CliRunner

from shorttail.cli import app
from shorttail.sandbox.isolation import STATE_VARIABLE
from shorttail.sandbox.load import LoadGenerator, Request


def test_traffic_is_spread_evenly_over_its_minutes(monkeypatch, tmp_path):
    sent = []

    async def send(self, requests):
        sent.extend(requests)

    monkeypatch.setattr(LoadGenerator, "send", send)
    inside = {STATE_VARIABLE: str(tmp_path), "GATEWAY_URL": "http://127.0.0.1:1"}
    command = ["sandbox", "traffic", "chat.example.com", "--rate=2", "--minutes=0.5"]
    assert CliRunner().invoke(app, command, env=inside).exit_code == 0
    assert sent == [Request(number / 2, 100, 16) for number in range(60)]
