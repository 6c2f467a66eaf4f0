import threading
from concurrent.futures import ThreadPoolExecutor

from hwprofiles.model.lazy import Lazy


class Reading:
    def __init__(self, barrier):
        self.barrier, self.reads = barrier, 0

    @Lazy
    def value(self):
        self.reads += 1
        return self.barrier.wait(timeout=10)


def test_it_is_computed_once_and_no_instance_waits_for_another():
    barrier = threading.Barrier(2)
    readings = [Reading(barrier), Reading(barrier)]

    with ThreadPoolExecutor(2) as threads:
        values = list(threads.map(lambda reading: reading.value, readings))

    assert [reading.value for reading in readings] == values
    assert [reading.reads for reading in readings] == [1, 1]
