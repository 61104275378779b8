"""A Dask cluster that fails gives a message. Everything here listens on this computer alone."""

import socket
import time

import pytest

from stainsight.core import scheduling
from stainsight.core.scheduling import ClusterError, run_tasks

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(scheduling, "_CONNECT_SECONDS", 1)
    monkeypatch.setattr(scheduling, "_WORKER_SECONDS", 0.2)
    monkeypatch.setattr(scheduling, "_POLL_SECONDS", 0.1)


def cluster(workers):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )


def test_no_scheduler():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ClusterError, match="No Dask scheduler answers"):
            list(run_tasks(abs, [1], address, backlog=1))


def test_no_worker():
    with cluster(0) as empty, pytest.raises(ClusterError, match="no worker"):
        list(run_tasks(abs, [1], empty.scheduler_address, backlog=1))


def test_a_scheduler_that_stops_during_a_run():
    with cluster(1) as dying:
        results = run_tasks(time.sleep, [0.05] * 50, dying.scheduler_address, backlog=2)
        next(results)
    with pytest.raises(ClusterError, match="has stopped"):
        list(results)


def test_results_come_in_order_and_a_task_keeps_its_own_error():
    with cluster(2) as working:
        address = working.scheduler_address
        assert list(run_tasks(abs, range(0, -9, -1), address, backlog=2)) == list(range(9))
        with pytest.raises(ValueError, match="invalid literal"):
            list(run_tasks(int, ["x"], address, backlog=2))
