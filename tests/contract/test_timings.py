"""The metrics from which status says where the time goes."""

from collections import Counter

from tests.support.cluster import eventually


def totals(engine):
    found = Counter()
    for sample in engine.samples():
        found[sample.name.removeprefix("vllm:")] += sample.value
    return found


def test_a_wait_for_a_slot_is_queue_time_and_a_wait_before_the_scheduler_is_not(start):
    with start(
        "--max-num-seqs=1", "--num-gpu-blocks-override=220", "--max-model-len=2048"
    ) as engine:
        engine.ask()
        before = totals(engine)
        engine.fault(delay="1s")
        engine.ask()
        engine.fault()
        eventually(lambda: (totals(engine) - before)["request_queue_time_seconds_count"] == 1)
        delayed = totals(engine) - before
        in_engine = (
            delayed["request_queue_time_seconds_sum"] + delayed["request_prefill_time_seconds_sum"]
        )
        assert delayed["time_to_first_token_seconds_sum"] - in_engine >= 1

        before = totals(engine)
        with engine.busy(1) as (first,):
            eventually(lambda: 0 < totals(engine)["kv_cache_usage_perc"] <= 1)
            with engine.stream(2) as second:
                eventually(lambda: engine.gauges() == (1, 1))
                engine.fault(stall="true")
                engine.fault()
                first.close()
                second.read()
        eventually(lambda: (totals(engine) - before)["request_queue_time_seconds_count"] == 1)
        # Each change of a fault waits a fifth of a second.
        assert (totals(engine) - before)["request_queue_time_seconds_sum"] >= 0.4
