"""Plain data as JSON, with tags for what JSON lacks, so that every value comes back unchanged."""

from typing import Any

import numpy as np


def tagged(x: Any) -> Any:
    """`x` in JSON's types. Anything that would come back changed, a subclass too, is refused."""
    if x is None or type(x) in (bool, int, float, str):
        return x
    if type(x) is list:
        return [tagged(item) for item in x]
    if type(x) is tuple:
        return {"__tuple__": tagged(list(x))}
    if type(x) is dict:
        if all(type(key) is str and not key.startswith("__") for key in x):
            return {key: tagged(value) for key, value in x.items()}
        return {"__items__": [[tagged(key), tagged(value)] for key, value in x.items()]}
    if type(x) is np.ndarray and x.dtype.kind in "biufU":
        shape = {} if x.size else {"shape": list(x.shape)}  # an empty list has lost its shape
        return {"__array__": [x.tolist(), x.dtype.str], **shape}
    if isinstance(x, np.generic) and x.dtype.kind in "biufU":
        return {"__scalar__": [x.tolist(), x.dtype.str]}
    raise TypeError(f"JSON cannot hold a {type(x).__name__}")


def untagged(x: Any) -> Any:
    """The reverse of `tagged`."""
    if isinstance(x, list):
        return [untagged(item) for item in x]
    if not isinstance(x, dict):
        return x
    if "__tuple__" in x:
        return tuple(untagged(x["__tuple__"]))
    if "__items__" in x:
        return dict(untagged(x["__items__"]))
    if "__array__" in x:
        array = np.array(*x["__array__"])
        return array.reshape(x.get("shape", array.shape))
    if "__scalar__" in x:
        return np.array(*x["__scalar__"])[()]
    return {key: untagged(value) for key, value in x.items()}


def is_data(x: Any) -> bool:
    """Whether `x` is made only of numbers, strings, arrays, lists, tuples and dicts."""
    try:
        tagged(x)
    except TypeError:
        return False
    return True
