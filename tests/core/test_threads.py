import threading
import time

import pytest

from stainsight.core.threads import map_threads


def test_threads_work_at_once_and_keep_the_order(monkeypatch):
    monkeypatch.setenv("STAINSIGHT_THREADS", "3")
    together = threading.Barrier(3, timeout=30)

    def row(length):
        together.wait()
        return map_threads(str, range(length))

    assert map_threads(row, range(6)) == [list(map(str, range(n))) for n in range(6)]


def test_the_first_error_is_raised_once_every_thread_has_stopped(monkeypatch):
    monkeypatch.setenv("STAINSIGHT_THREADS", "2")
    together, ended = threading.Barrier(2, timeout=30), []

    def fail(index):
        together.wait()
        time.sleep(0.05 * (index == 0))
        ended.append(index)
        raise ValueError(f"item {index}")

    with pytest.raises(ValueError, match="item 0"):
        map_threads(fail, range(50))
    assert sorted(ended) == [0, 1]
