"""The two sources of random numbers, `ng.seed`'s stream and `np.random`, as JSON."""

import copy
from typing import Any

import numpy as np

from ngraph.graph.keys import keys
from ngraph.util import trees


def current() -> dict[str, Any]:
    state = np.random.get_state(legacy=False)
    plain = trees.map_leaves(lambda x: x.tolist() if isinstance(x, np.ndarray) else x, state)
    # As text, since many JSON readers keep only 53 bits of a number.
    return {"keys": None if keys.state is None else str(keys.state), "numpy": plain}


def check(saved: Any) -> None:
    """Raise if `restore` would."""
    if saved["keys"] is not None and not 0 <= int(saved["keys"]) < 2**64:
        raise ValueError("the key stream is out of range")
    trial = np.random.RandomState(copy.deepcopy(np.random.mtrand.get_bit_generator()))
    trial.set_state(saved["numpy"])
    # NumPy would take these on trust, and then read outside its tables.
    state: Any = trial.get_state(legacy=False)
    for part, table, position in ((state["state"], "key", "pos"), (state, "buffer", "buffer_pos")):
        if position in part and not 0 <= part[position] <= len(part[table]):
            raise ValueError("the position of np.random is out of range")


def restore(saved: Any) -> None:
    np.random.set_state(saved["numpy"])
    keys.restart(None if saved["keys"] is None else int(saved["keys"]))
