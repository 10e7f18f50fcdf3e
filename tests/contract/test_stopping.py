"""What vLLM does on SIGTERM."""

import httpx

from tests.support.cluster import eventually


def test_a_draining_engine_looks_healthy_fails_new_requests_and_finishes_old_ones(start):
    with start("--shutdown-timeout=120") as engine, engine.stream(200) as stream:
        engine.fault(slowdown="20")
        eventually(lambda: engine.gauges() == (1, 0))
        engine.process.terminate()
        eventually(lambda: engine.ask(1).status_code == 500)
        assert engine.listening()
        plain = engine.client.post("/v1/completions", json={"model": "test", "prompt": "Hello"})
        for answer in (engine.ask(1), engine.ask(1, stream=True), plain):
            assert answer.status_code == 500
            assert "cannot schedule new futures after shutdown" in answer.text
        assert engine.gauges() == (1, 0)
        engine.fault()
        text = stream.read().decode()
        assert ('"length"' in text, text.split()[-1]) == (True, "[DONE]")
        assert engine.process.wait(60) == 0


def test_when_the_drain_runs_out_it_stops_listening_and_hangs_on_to_its_clients(start):
    with start("--shutdown-timeout=1") as engine:
        with engine.busy(1):
            engine.process.terminate()
            eventually(lambda: not engine.listening())
            assert engine.process.poll() is None
        eventually(lambda: engine.process.poll() is not None)


def test_with_no_time_to_drain_a_stream_is_aborted_or_left_hanging(start):
    with start() as engine, engine.busy(1) as (stream,):
        engine.process.terminate()
        try:
            text = stream.read().decode()
        except httpx.ReadTimeout:
            # The core can be gone before its word of the abort has been passed on.
            assert not engine.listening()
        else:
            assert ('"abort"' in text, text.split()[-1]) == (True, "[DONE]")
