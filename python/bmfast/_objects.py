"""Other libraries' tables and tensors as those of pandas, NumPy and SciPy. None is imported until needed."""

from typing import Any

import numpy as np

_ARROWS_OWN = ("date", "time32", "time64", "decimal", "fixed_size_binary")  # types that pandas lacks


def native(data: Any) -> Any:
    """A Polars or Arrow table or column as pandas', a tensor as an array, and anything else as it is."""
    kind = type(data)
    if hasattr(kind, "to_pandas"):
        return _from_arrow(data) if kind.__module__.startswith(("pyarrow", "polars")) else data.to_pandas()
    if hasattr(kind, "collect_schema"):
        raise TypeError("A LazyFrame holds no data yet. Pass the result of its collect().")
    if not hasattr(kind, "detach"):
        return data
    tensor = data.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16
        tensor = tensor.float()
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy(force=True)
    from scipy import sparse

    entries = tensor.to_sparse_coo().coalesce()
    return sparse.coo_array(
        (entries.values().numpy(), tuple(entries.indices().numpy())), shape=tuple(tensor.shape)
    )


def _from_arrow(data: Any) -> Any:
    """A type that pandas lacks stays Arrow's.

    Left to itself, `to_pandas` makes floats of integers that have a null, and Polars' dates into datetimes.
    """
    import pandas as pd
    import pyarrow as pa

    def exact_type(held: Any) -> Any:
        if pa.types.is_integer(held):
            return pd.api.types.pandas_dtype(str(held).replace("u", "U").replace("int", "Int"))
        if pa.types.is_boolean(held):
            return pd.BooleanDtype()
        is_foreign = pa.types.is_nested(held) or str(held).startswith(_ARROWS_OWN)
        return pd.ArrowDtype(held) if is_foreign else None

    def simplest(column: Any) -> Any:
        is_nullable = isinstance(column.array, pd.arrays.IntegerArray | pd.arrays.BooleanArray)
        return column.astype(column.dtype.numpy_dtype) if is_nullable and not column.hasnans else column

    converted = data.to_pandas(types_mapper=exact_type)
    if converted.ndim == 1:
        return simplest(converted)
    for place, dtype in enumerate(converted.dtypes):
        if dtype.kind in "biu":
            converted.isetitem(place, simplest(converted.iloc[:, place]))
    return converted


def plain(column: Any) -> Any:
    """A Series on which pandas' usual methods work, and in which `isna` finds every gap.

    A sparse column becomes dense, an Arrow dictionary a Categorical, and nullable floats NumPy's.
    """
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        return pd.Series(column.array.__arrow_array__().to_pandas().array, column.index, name=column.name)
    if dtype.kind == "f" and not isinstance(dtype, np.dtype):  # these tell NaN from null
        return pd.Series(column.to_numpy(dtype.numpy_dtype, na_value=np.nan), column.index, name=column.name)
    return column


def native_beside(data: Any, index: Any = None) -> Any:
    """The same for what goes with the rows of a table, such as weights.

    Polars and Arrow have no row labels, so their rows go by position: a table takes those of `index`, and a
    column becomes an array.
    """
    converted = native(data)
    if converted is data or not hasattr(converted, "iloc") or not has_default_labels(converted.index):
        return converted
    if converted.ndim == 1:
        return converted.to_numpy()
    return converted if index is None or len(index) != len(converted) else converted.set_axis(index)


def has_default_labels(index: Any) -> bool:
    """Whether these are the labels that pandas gives when there are none."""
    return type(index).__name__ == "RangeIndex" and (index.start, index.step, index.name) == (0, 1, None)
