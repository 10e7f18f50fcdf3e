import pytest

from shorttail.sandbox.engine.batching import Batcher, Hardware, Job


def first_token_times(jobs, hardware):
    batcher, now, times = Batcher(hardware), 0, {}
    batcher.waiting.extend(jobs)
    while batcher.waiting or batcher.running:
        now += batcher.begin_step(now)
        for job in batcher.end_step():
            times.setdefault(job, now)
    return [times[job] for job in jobs]


def test_a_request_past_the_batch_limit_waits_for_a_slot():
    hardware = Hardware(2, step_seconds=0.01, seconds_per_sequence=0, seconds_per_prompt_token=0)
    jobs = [Job(0, output_tokens, 0) for output_tokens in (50, 100, 1)]
    assert first_token_times(jobs, hardware) == pytest.approx([0.01, 0.01, 0.51])


def test_a_longer_prompt_takes_longer_to_its_first_token():
    short, long = (first_token_times([Job(tokens, 1, 0)], Hardware())[0] for tokens in (0, 10_000))
    assert long - short == pytest.approx(0.2)
