"""Gives the sandbox's Prometheus a past. It takes old samples only while it holds no new ones."""

import os
import shutil
import struct
import time
from pathlib import Path

import httpx
import numpy as np

from shorttail.sandbox.isolation import STATE_VARIABLE
from tests.support.cluster import stopped

DAY = 86400
RAMPS = range(2, 16)
RAMP_RATE = 7
_PODS = ("ahead-5d8f7c9b6d-x2x4z", "behind-5d8f7c9b6d-x2x4z", "statefulset-7", "leaderworkerset-7")
_LOADED_AT = "SHORTTAIL_TEST_HISTORY_MINUTE"


def load_ramps():
    """A namespace for each of the coming minutes, in which traffic has risen then for four days."""
    now = round(time.time())
    os.environ[_LOADED_AT] = str(now // 60)
    times, series = np.arange(now - 4 * DAY, now, 30), []
    for ramp in RAMPS:
        rates = RAMP_RATE * ((times - 60 * (now // 60 + ramp) - 1) % DAY < 3600)
        labels = {
            "__name__": "vllm:request_success_total",
            "namespace": f"ramp-{ramp}",
            "cluster": "sandbox",
        }
        for pod in _PODS:
            series.append((labels | {"pod": pod}, times, np.cumsum(30 * rates)))
    replace_with([series])


def ramp_after(moment):
    """The namespace whose ramp is the first after that, and when it comes."""
    minute = int(moment // 60) + 1
    return f"ramp-{minute - int(os.environ[_LOADED_AT])}", 60 * minute


def replace_with(batches):
    """Batches ascend in time. A series is its labels, and arrays of its times and values."""
    state = Path(os.environ[STATE_VARIABLE])
    config = state / "prometheus.yaml"
    scraping = config.read_text()
    with stopped("prometheus"):
        shutil.rmtree(state / "prometheus")
        config.write_text("{}")
    try:
        for series in batches:
            write(series)
    finally:
        with stopped("prometheus"):
            config.write_text(scraping)


def write(series):
    body = _snappy(b"".join(_field(1, _series(*each)) for each in series))
    url = f"{os.environ['PROMETHEUS_URL']}/api/v1/write"
    httpx.post(url, content=body, timeout=300).raise_for_status()


def _series(labels, times, values):
    pairs = (_field(1, k.encode()) + _field(2, v.encode()) for k, v in sorted(labels.items()))
    # Every sample is 18 bytes of protobuf: a double, and milliseconds as a varint of six.
    samples = np.zeros(
        len(times), [("head", "S3"), ("value", "<f8"), ("tag", "S1"), ("time", "6u1")]
    )
    samples["head"], samples["value"], samples["tag"] = b"\x12\x10\x09", values, b"\x10"
    samples["time"] = (1000 * times[:, None] >> 7 * np.arange(6)) & 127 | np.array([128] * 5 + [0])
    return b"".join(_field(1, pair) for pair in pairs) + samples.tobytes()


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _snappy(data):
    """One literal block: valid, and not compressed at all."""
    return _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data
