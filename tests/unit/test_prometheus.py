import asyncio
import gc
import json
import socket
import threading
from base64 import b64encode
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from shorttail.api.conditions import Problem, Reason
from shorttail.api.settings import PrometheusSettings
from shorttail.kube import kinds
from shorttail.observe.cache.cluster import Key
from shorttail.observe.metrics import promql, results
from shorttail.observe.metrics.prometheus import Prometheus
from shorttail.observe.metrics.promql import Selector
from shorttail.runtime.polling import Poller
from tests.support import secured

QUERY = promql.current([Selector("queue")])


def series(value, **labels):
    return {"metric": {"namespace": "a", "pod": "p"} | labels, "value": [0, str(value)]}


def reply(*result, **more):
    return 200, json.dumps({"status": "success", "data": {"result": result}} | more)


def ask(url, between=lambda: None, **settings):
    """Asks twice on one client, and returns the second answer."""

    async def twice():
        prometheus = Prometheus(PrometheusSettings(url=url, **settings))
        await prometheus.query(QUERY, ["a"])
        between()
        return await prometheus.query(QUERY, ["a"])

    return asyncio.run(twice())


def test_path_prefix_tenant_header_parameters_and_matchers_are_sent():
    seen = []
    with secured.server(lambda request: seen.append(request) or reply(series(3))) as url:
        tenant = {"headers": {"X-Scope-OrgID": 7}, "params": {"dedup": True}}
        answer = ask(f"{url}/prom/", matchers={"cluster": 'ea"st'}, **tenant)
    address = urlsplit(seen[0].path)
    sent = parse_qs(address.query)
    assert (address.path, seen[0].headers["X-Scope-OrgID"]) == ("/prom/api/v1/query", "7")
    assert (sent["dedup"], sent["timeout"]) == (["true"], ["10"])
    assert sent["partial_response"] == ["false"]
    assert 'queue{namespace=~"a",cluster="ea\\"st"}' in sent["query"][0]
    assert answer["a"].numbers == {"p": 3}


def test_a_rotated_token_is_used_at_once(tmp_path):
    token, seen = tmp_path / "token", []
    token.write_text("old\n")
    with secured.server(lambda r: seen.append(r.headers["Authorization"]) or reply()) as url:
        ask(url, lambda: token.write_text("\ufeffnew\r\n"), bearer_token_file=token)
    assert seen == ["Bearer old", "Bearer new"]


def test_basic_auth(tmp_path):
    files, seen = {"username_file": tmp_path / "u", "password_file": tmp_path / "p"}, []
    files["username_file"].write_text("me\n")
    files["password_file"].write_text("pä ss\n")
    with secured.server(lambda r: seen.append(r.headers["Authorization"]) or reply()) as url:
        ask(url, basic_auth=files)
    assert seen[0] == f"Basic {b64encode('me:pä ss'.encode()).decode()}"


def test_a_private_ca_and_a_client_certificate_are_both_needed_and_enough(tmp_path):
    tls = secured.certificates(tmp_path, "127.0.0.1")
    ca = {"ca_file": tmp_path / "ca.crt"}
    client = {"cert_file": tmp_path / "tls.crt", "key_file": tmp_path / "tls.key"}
    with secured.server(lambda _: reply(series(1)), tls=tls) as url:
        assert "CERTIFICATE_VERIFY_FAILED" in ask(url, **client).message
        assert ask(url, **ca).reason is Reason.PROMETHEUS_UNREACHABLE
        assert ask(url, **ca, **client)["a"].numbers == {"p": 1}


@pytest.mark.parametrize(
    ("answer", "reason", "said"),
    [
        (reply(series(1), warnings=["store down"]), Reason.PARTIAL_ANSWER, "store down"),
        (reply(series(1), isPartial=True), Reason.PARTIAL_ANSWER, "a storage node"),
        ((401, "no"), Reason.QUERY_REFUSED, "credentials"),
        ((422, "too many samples"), Reason.QUERY_REFUSED, "too many samples"),
        ((503, ""), Reason.PROMETHEUS_UNREACHABLE, "503"),
        ((200, "<html>Sign in</html>"), Reason.PROMETHEUS_UNREACHABLE, "query API"),
    ],
)
def test_an_answer_that_cannot_be_trusted_is_a_problem(answer, reason, said):
    with secured.server(lambda _: answer) as url:
        problem = ask(url)
    assert problem.reason is reason
    assert said in problem.message


@pytest.mark.parametrize("origin", ["", "remote query warning (10.0.0.1:10901): "])
def test_a_style_note_is_not_a_partial_answer(origin):
    note = reply(warnings=[f"{origin}PromQL info: might not be a counter"], isPartial=False)
    with secured.server(lambda _: note) as url:
        assert not isinstance(ask(url), Problem)


def test_a_hung_prometheus_times_out():
    released = threading.Event()
    with secured.server(lambda _: released.wait(30) and reply()) as url:
        problem = ask(url, timeout="50ms")
        released.set()
    assert "no answer within 50ms" in problem.message


def test_an_outage_reads_the_same_every_time_so_status_is_not_rewritten():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert ask(url) == ask(url)
        assert "Connection refused" in ask(url).message


@pytest.mark.parametrize(
    ("replies", "seen"),
    [
        ([1, (503, ""), 2, (503, "")], [1, 1, 2, 2]),
        ([1, (503, ""), (503, ""), 2], [1, 1, Reason.PROMETHEUS_UNREACHABLE, 2]),
        ([(503, ""), 1], [Reason.PROMETHEUS_UNREACHABLE, 1]),
        ([1, (403, "")], [1, Reason.QUERY_REFUSED]),
    ],
)
def test_a_query_that_goes_unanswered_once_keeps_its_last_answer(replies, seen):
    coming = (reply(series(each)) if isinstance(each, int) else each for each in replies)

    async def polled(url):
        poller, tables = Poller(Prometheus(PrometheusSettings(url=url)), 10, 3600), []
        poller.want(Key(kinds.AI_DEPLOYMENT, "a", "chat"), [QUERY])
        for _ in replies:
            await poller.poll()
            tables.append(poller.readings.table(QUERY, "a"))
        return [t.reason if isinstance(t, Problem) else t.numbers["p"] for t in tables]

    with secured.server(lambda r: next(coming) if "queue" in r.path else reply()) as url:
        assert asyncio.run(polled(url)) == seen


def test_the_queries_of_a_pass_are_for_one_moment_on_prometheuss_clock():
    seen = []

    async def poll(url):
        poller = Poller(Prometheus(PrometheusSettings(url=url)), 10, 3600)
        poller.want(Key(kinds.AI_DEPLOYMENT, "a", "chat"), [QUERY, f"-{QUERY}"])
        await poller.poll()

    with secured.server(lambda r: seen.append(r.path) or reply(series(1000 + len(seen)))) as url:
        asyncio.run(poll(url))
    assert [parse_qs(urlsplit(path).query)["time"] for path in seen[1:]] == [["1000.750"]] * 2


def test_an_answer_is_freed_without_waiting_for_the_collector():
    gc.collect()
    gc.disable()
    try:
        with secured.server(lambda _: reply(series(3))) as url:
            ask(url)
        left = [each for each in gc.get_objects() if type(each) is requests.Response]
    finally:
        gc.enable()
    assert not [response for response in left if response.url.startswith(url)]


def test_nan_infinity_and_other_namespaces_are_left_out():
    result = [series("NaN"), series("+Inf", pod="q"), series(2, pod="r"), series(9, namespace="b")]
    parsed = results.parse(map(results.slim, result), ["a"])
    assert {namespace: table.numbers for namespace, table in parsed.items()} == {"a": {"r": 2}}


def test_one_edge_under_two_spellings_is_merged():
    result = [series(2, le="1"), series(3, le="1.0"), series(9, le="+Inf"), series(1, le="5e-1")]
    histogram = results.parse(map(results.slim, result), ["a"])["a"].histograms["p"]
    assert (histogram.edges[:2], histogram.counts) == ((0.5, 1), (1, 5, 9))


@pytest.mark.parametrize("text", ['"} or up{a="', "\\", "a\nb", "\0", "é😀"])
def test_user_text_stays_one_string(text):
    query = promql.scoped(str(Selector("m", promql.equalities({"k": text}))), ["a"], ())
    assert json.loads(query.removeprefix('m{namespace=~"a",k=').removesuffix("}")) == text
