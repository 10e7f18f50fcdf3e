import httpx

from shorttail.warmup import WarmUp
from tests.support.cluster import eventually


class Engine:
    def __init__(self):
        self.loaded, self.status, self.served = False, 200, []
        client = httpx.Client(base_url="http://engine", transport=httpx.MockTransport(self.answer))
        self.probe = WarmUp(client, "/health", ["one", "two"]).probe

    def answer(self, request):
        if not self.loaded:
            raise httpx.ConnectError("refused")
        if request.method == "POST":
            self.served.append(request.content.decode())
            return httpx.Response(self.status, text="bad schema")
        return httpx.Response(200)


def test_the_probe_passes_only_after_the_requests_and_they_run_again_after_a_restart():
    engine = Engine()
    assert engine.probe() == (False, "The engine is loading.")
    engine.loaded = True
    for starts in (1, 2):
        assert not engine.probe()[0]
        eventually(lambda: engine.probe()[0])
        assert engine.served == ["one", "two"] * starts


def test_a_failed_request_keeps_the_pod_out_of_service_and_says_why():
    engine = Engine()
    engine.loaded, engine.status = True, 400
    eventually(
        lambda: (
            engine.probe() == (False, "Warming up. Request 1 failed: 400 bad schema")
            or len(engine.served) > 1
        )
    )
    assert set(engine.served) == {"one"}
    assert not engine.probe()[0]
