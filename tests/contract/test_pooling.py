"""Embedding and reranking models, which vLLM calls pooling models."""

import pytest

TEXTS = ["a b c", "d", "e"]


@pytest.mark.parametrize(
    ("convert", "path", "body", "key"),
    [
        ("embed", "/v1/embeddings", {"input": TEXTS}, "data"),
        ("classify", "/v1/rerank", {"query": "q", "documents": TEXTS}, "results"),
    ],
)
def test_the_scheduler_counts_each_input_and_http_the_request(start, convert, path, body, key):
    with start("--runner=pooling", f"--convert={convert}") as engine:
        assert len(engine.client.post(path, json={"model": "test"} | body).json()[key]) == 3
        engine.counted({"2xx": 1, "stop": 3, "first token": 3, "timed whole": 3})
        now = {sample.name: sample.value for sample in engine.samples()}
    assert now["http_request_duration_highr_seconds_count"] == 1
    assert now["vllm:prompt_tokens_total"] > now["vllm:generation_tokens_total"] == 0
