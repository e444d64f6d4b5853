"""Everything that needs torch: data loading, networks, tasks, the trainer and inference."""

import os

# torch reads these when it is imported. Without them its idle threads spin on the cores that our
# threads need, and each large tensor is paged in again, 4 kB at a time.
for _name, _value in {
    "GOMP_SPINCOUNT": "1000",
    "KMP_BLOCKTIME": "0",
    "THP_MEM_ALLOC_ENABLE": "1",
}.items():
    os.environ.setdefault(_name, _value)
