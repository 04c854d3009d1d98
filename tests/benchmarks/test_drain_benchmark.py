from benchmarks import drain
from benchmarks.settings import Settings


def test_the_drain_benchmark_moves_every_pod_once():
    lines = list(drain.measure(Settings(scale=0.004)))

    assert [line.split()[0] for line in lines] == ["plain", "budgets"]
    assert all("placing 200 pods" in line for line in lines)
