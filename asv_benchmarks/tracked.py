"""What asv records for each commit."""

from .timing import side_by_side
from .workloads import WORKLOADS

_PAIR = ("fastelm", "NumPy")


class Workloads:
    params = (list(WORKLOADS), _PAIR)
    param_names = ("workload", "contender")
    timeout = 900

    def setup(self, workload: str, contender: str) -> None:
        self.call = WORKLOADS[workload]().calls[contender]
        self.call()  # compiles

    def time_call(self, workload: str, contender: str) -> None:
        self.call()

    def peakmem_call(self, workload: str, contender: str) -> None:
        self.call()


class Ratio:
    params = (list(WORKLOADS),)
    param_names = ("workload",)
    unit = "time over NumPy's"
    timeout = 900

    def track_ratio(self, workload: str) -> float:
        calls = WORKLOADS[workload]().calls
        times = side_by_side({name: calls[name] for name in _PAIR}, rounds=3)
        return times["fastelm"] / times["NumPy"]
