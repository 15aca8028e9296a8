"""The limit on a pattern is on its own thread's time, whatever other threads do."""

import hashlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from warplens.checks import patterns

SLOW = r"(a|aa)+$"


def own_seconds(text):
    began = time.thread_time()
    assert patterns.compile_pattern(SLOW).spans(text) == []
    return time.thread_time() - began


def test_other_threads_use_up_none_of_a_patterns_time(monkeypatch):
    text = "a" * 15 + "b"
    while (needed := own_seconds(text)) < 0.05:
        text = "a" + text
    monkeypatch.setattr(patterns, "MAX_PATTERN_SECONDS", 3 * needed)
    done = threading.Event()

    def hash_without_the_lock():
        while not done.is_set():
            hashlib.sha256(bytes(1 << 22))

    with ThreadPoolExecutor(10) as pool:
        for _ in range(4):
            pool.submit(hash_without_the_lock)
        try:
            found = list(pool.map(patterns.compile_pattern(SLOW).spans, [text] * 6))
            with pytest.raises(TimeoutError):
                patterns.compile_pattern(SLOW).spans("a" * 60 + text)
        finally:
            done.set()
    assert found == [[]] * 6
