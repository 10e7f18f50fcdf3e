import json
import random

import pytest
from typer.testing import CliRunner

from shorttail.cli import app
from shorttail.compare import CompareError, cases, summary
from shorttail.compare.running import Trial, has_record
from tests.support import secured
from tests.support.door import event

LINES = ['{"prompt": "Capital of Ireland?", "expect": "dublin"}', '{"messages": [], "seed": 1}']


def written(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "requests.jsonl").write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(LINES) + "\r\n\r\n",
        f"[{','.join(LINES)}]",
        "\n".join(json.dumps(json.loads(x), indent=2) for x in LINES),
    ],
    ids=["as Windows saves it", "a list", "indented"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert cases.read(written(tmp_path, text)) == cases.read(written(tmp_path, "\n".join(LINES)))


@pytest.mark.parametrize(
    ("text", "encoding", "complaint"),
    [
        (LINES[0], "utf-16", "not UTF-8"),
        (f"{LINES[0]}\n{{oops", "utf-8", "line 2"),
        ('{"question": "a"}', "utf-8", '"prompt" or "messages"'),
        ('{"prompt": null}', "utf-8", "must be a text"),
        ("\n", "utf-8", "no requests"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, text, encoding, complaint):
    with pytest.raises(CompareError, match=complaint):
        cases.read(written(tmp_path, text, encoding))


def test_a_record_counts_once_it_is_whole():
    assert not any(map(has_record, ["Sure", '{"rows": [', '[{"a": "}', "[12", "[]"]))
    assert all(map(has_record, ['```json\n[{"a": "]"}', '{"rows": [ "a"', "[12,"]))


def test_intervals_cover_the_truth_and_find_a_real_difference():
    chance, covered, alarms = random.Random(0), 0, 0
    for seed in range(20):
        trials = [
            Trial(case, name, first_token=factor * chance.random())
            for case in range(200)
            for name, factor in (("a", 1), ("same", 1), ("slow", 1.5))
        ]
        report = summary.summarise(trials, ["a", "same", "slow"], seed)
        median = report["a"]["figures"]["first_token_p50"]
        covered += median["low"] <= 0.5 <= median["high"]
        *others, last = summary.failures(report, max_ratio=1, min_correct_percent=100)
        assert last.startswith("slow: p95 first token")
        alarms += len(others)
    assert (covered >= 17, alarms <= 2) == (True, True)


def answering(text, seen):
    def answer(request):
        seen.append(
            (
                request.path,
                request.headers["Authorization"],
                json.loads(request.rfile.read(int(request.headers["Content-Length"]))),
            )
        )
        usage = {
            "prompt_tokens": 9,
            "completion_tokens": 3,
            "prompt_tokens_details": {"cached_tokens": 8},
        }
        last = json.dumps({"choices": [], "usage": usage, "service_tier": "flex"})
        return 200, event(delta={"content": text}).decode() + f"data: {last}\n\ndata: [DONE]\n\n"

    return secured.server(answer)


def test_compare_reports_both_endpoints_and_fails_on_a_wrong_answer(tmp_path):
    old, new = [], []
    with answering('["Dublin"]', old) as good, answering("Cork", new) as bad:
        arguments = [
            "compare",
            str(written(tmp_path, "\n".join(LINES))),
            f"old={good}",
            f"[new]={bad}/v1/",
        ]
        arguments += [
            "--model=m",
            "--model=[new]=n",
            "--key-env=old=KEY",
            '--body=old={"seed": 2}',
            "--repeat=3",
        ]
        result = CliRunner().invoke(app, [*arguments, "--format=json"], env={"KEY": "k"})
        table = CliRunner().invoke(app, [*arguments, "--min-correct=0"], env={"KEY": "k"})
    report = json.loads(result.stdout)
    assert (result.exit_code, report["failures"]) == (1, ["[new]: 0 of 3 answers are as expected"])
    assert "12 of 12" in result.stderr
    first = report["endpoints"]["old"]
    assert (first["mean_tokens"]["cached"], first["service_tiers"]) == (8, {"flex": 6})
    assert "first_record_p95" in first["figures"]
    assert {(path, key, body["model"], body["seed"]) for path, key, body in old} == {
        ("/v1/chat/completions", "Bearer k", "m", 2)
    }
    assert {(path, key, body["model"]) for path, key, body in new} == {
        ("/v1/chat/completions", None, "n")
    }
    assert table.exit_code == 0
    assert "[new]" in table.stdout


def test_the_seed_sets_the_order_of_requests(tmp_path):
    path = written(tmp_path, "\n".join(f'{{"prompt": "{number}"}}' for number in range(6)))

    def order(seed):
        seen = []
        with answering("Yes", seen) as url:
            options = ["--concurrency=1", f"--seed={seed}", "--max-ratio=1000"]
            result = CliRunner().invoke(
                app, ["compare", str(path), f"a={url}/a", f"b={url}/b", *options]
            )
        assert (result.exit_code, len(seen)) == (0, 12)
        return seen

    assert order(1) == order(1) != order(2)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["http://a"], "two or more"),
        (["a=http://a", "b=b:80"], "http://"),
        (["http://a", "http://b", "--model=c=m"], "no endpoint c"),
    ],
)
def test_misuse_is_told_apart_from_a_failed_check(tmp_path, arguments, complaint):
    result = CliRunner().invoke(app, ["compare", str(written(tmp_path, LINES[0])), *arguments])
    assert (result.exit_code, complaint in result.stderr) == (2, True)


def test_probe_times_each_stage_and_only_the_last_on_a_reused_connection(tmp_path, monkeypatch):
    tls = secured.certificates(tmp_path, "localhost")
    tls.verify_mode = 0
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    with secured.server(lambda _: (401, "no"), "localhost", tls) as url:
        report = json.loads(
            CliRunner().invoke(app, ["probe", url, "--count=2", "--format=json"]).stdout
        )
        assert "FIRST BYTE" in CliRunner().invoke(app, ["probe", url]).stdout
    assert report["statuses"] == [401]
    assert {kind: list(stages) for kind, stages in report["median_seconds"].items()} == {
        "new": ["dns", "connect", "tls", "first_byte", "total"],
        "reused": ["first_byte", "total"],
    }
    assert "cannot be reached" in CliRunner().invoke(app, ["probe", url]).stderr
