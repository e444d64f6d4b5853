"""All that needs torch."""

import os

# torch reads these as it loads. Its idle threads would spin on the cores that ours need, and
# each large tensor would be paged in anew, 4 kB at a time.
for _name, _value in {
    "GOMP_SPINCOUNT": "1000",
    "KMP_BLOCKTIME": "0",
    "THP_MEM_ALLOC_ENABLE": "1",
}.items():
    os.environ.setdefault(_name, _value)
