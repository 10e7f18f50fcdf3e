import itertools
import json
import os
import random
import re
import tracemalloc
from collections import Counter

import pytest
from typer.testing import CliRunner

from shorttail.cli import app
from shorttail.compare import CompareError, cases, running, summary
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
        (f"```json\n{LINES[0]}\n```", "utf-8", "line 1, is not JSON at '```json'"),
        ('{"question": "a"}', "utf-8", '"prompt" or "messages"'),
        ('{"prompt": null}', "utf-8", "must be a text"),
        ("\n", "utf-8", "no requests"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, text, encoding, complaint):
    with pytest.raises(CompareError, match=complaint):
        cases.read(written(tmp_path, text, encoding))


def test_an_expected_text_from_a_word_processor_matches_plain_punctuation(tmp_path):
    expect = "\u201cIt\u2019s 9\u201310\u201d"
    (case,) = cases.read(written(tmp_path, json.dumps({"prompt": "When?", "expect": expect})))
    assert (case.accepts('"it\'s 9-10"'), case.accepts('"its 9-10"')) == (True, False)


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


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("9" * 5000, "too large a number, from line 2"),
        ("[" * 200 + "]" * 200, "line 2, is nested over 200 deep"),
    ],
    ids=["huge", "deep"],
)
def test_a_value_that_cannot_be_sent_is_named(tmp_path, value, complaint):
    with pytest.raises(CompareError, match=complaint):
        cases.read(written(tmp_path, f'{LINES[0]}\n{{"prompt": "a", "seed": {value}}}'))


def test_values_are_counted_before_they_are_parsed_and_not_within_text(tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "MOST_VALUES", 3)
    prompt = '\\"[{,' * 300
    (case,) = cases.read(written(tmp_path, json.dumps({"prompt": prompt})))
    assert case.body["messages"][0]["content"] == prompt
    with pytest.raises(CompareError, match="limit of 3 JSON keys and values"):
        cases.read(written(tmp_path, "[{}, {}, {}, oops"))


def test_a_file_far_larger_than_memory_is_refused(tmp_path):
    os.truncate(path := written(tmp_path, LINES[0]), 1 << 40)
    with pytest.raises(CompareError, match="limit of 64 MiB"):
        cases.read(path)


def test_a_large_integer_is_sent_as_it_is_written(tmp_path):
    (case,) = cases.read(written(tmp_path, f'{{"prompt": "a", "seed": {"9" * 400}}}'))
    assert case.body["seed"] == 10**400 - 1


def test_a_summary_holds_one_resample_at_a_time():
    trials = [Trial(case, name, total=case + 1) for case in range(2000) for name in "ab"]
    tracemalloc.start()
    try:
        report = summary.summarise(trials, ["a", "b"], 0)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert report["b"]["figures"]["total_p95"]["value"] == 1900
    assert peak_bytes < 8 * 2000 * summary.RESAMPLES / 4


def compared(tmp_path, answer, *options, requests=LINES[1]):
    def reading(request):
        request.rfile.read(int(request.headers["Content-Length"]))
        return answer()

    with secured.server(reading) as url:
        arguments = ["compare", str(written(tmp_path, requests)), f"a={url}", f"b={url}", *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--repeat=1000"], "make 2,002,000. The limit is 2,000,000"),
        (["--max-ratio=nan"], "Invalid value"),
        (['--body={"seed": ' + "9" * 5000 + "}"], "--body for a has too large a number"),
        (["--body=[1]"], "--body for a is not a JSON object"),
    ],
)
def test_a_run_past_a_limit_is_refused_before_anything_is_sent(tmp_path, options, complaint):
    result = compared(tmp_path, pytest.fail, *options, requests=LINES[1] * 1001)
    assert (result.exit_code, complaint in result.stderr) == (2, True)


def test_an_endpoints_error_is_shown_whole_and_as_text(tmp_path):
    said = "\x1b[2J[/b] " + "The prompt is too long. " * 50 + "Shorten it."
    printed = compared(tmp_path, lambda: (400, said)).stderr
    assert said.replace("\x1b", r"\x1b") in printed
    assert "\x1b" not in printed


def test_an_error_of_many_pages_is_cut_between_sentences(tmp_path):
    printed = compared(tmp_path, lambda: (500, "It went wrong here. " * 1000)).stderr
    assert printed.endswith("wrong here. [The rest is left out.]\n")


def test_errors_that_all_differ_are_counted_though_not_all_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "_MOST_ERROR_TEXTS", 1)
    ids, options = itertools.count(), ("--repeat=3", "--format=json", "--concurrency=1")
    report = json.loads(compared(tmp_path, lambda: (500, f"id {next(ids)}"), *options).stdout)
    errors = sum((Counter(each["errors"]) for each in report["endpoints"].values()), Counter())
    assert errors == {"status 500: id 0": 1, "status 500": 5}


def test_odd_figures_and_text_in_an_answer_do_not_spoil_the_report(tmp_path):
    usage = {"prompt_tokens": 7, "completion_tokens": 10**400}
    last = json.dumps({"choices": [], "usage": usage, "service_tier": "\x1b[2J[/b]"})
    stream = event(delta={"content": "a"}).decode() + f"data: {last}\n\ndata: [DONE]\n\n"
    result = compared(tmp_path, lambda: (200, stream))
    assert result.exit_code == 0
    assert re.search(r"input tokens, mean +7.0 +7.0 *\noutput tokens, mean +- +-", result.stdout)
    assert r"\x1b[2J[/b]" in result.stdout


def test_an_answer_that_runs_on_is_a_failed_request(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "LARGEST_ANSWER_BYTES", 100)
    assert "the answer is over the limit" in compared(tmp_path, lambda: (200, "a" * 101)).stderr
