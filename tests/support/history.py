"""Gives the sandbox's Prometheus a past. It takes old samples only while it holds no new ones."""

import os
import shutil
import struct
from pathlib import Path

import httpx

from shorttail.sandbox.isolation import STATE_VARIABLE
from tests.support.cluster import stopped


def replace_with(series):
    """Each series is its labels and its (time, value) samples."""
    state = Path(os.environ[STATE_VARIABLE])
    config = state / "prometheus.yaml"
    scraping = config.read_text()
    with stopped("prometheus"):
        shutil.rmtree(state / "prometheus")
        config.write_text("{}")
    try:
        body = _snappy(b"".join(_field(1, _series(*each)) for each in series))
        url = f"{os.environ['PROMETHEUS_URL']}/api/v1/write"
        httpx.post(url, content=body, timeout=60).raise_for_status()
    finally:
        with stopped("prometheus"):
            config.write_text(scraping)


def _series(labels, samples):
    pairs = (_field(1, k.encode()) + _field(2, v.encode()) for k, v in sorted(labels.items()))
    points = (
        b"\x09" + struct.pack("<d", v) + b"\x10" + _varint(round(t * 1000)) for t, v in samples
    )
    return b"".join([*(_field(1, pair) for pair in pairs), *(_field(2, point) for point in points)])


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _snappy(data):
    """One literal block: valid, and not compressed at all."""
    return _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data
