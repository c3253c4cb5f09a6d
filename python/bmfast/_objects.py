"""Other libraries' tables and tensors as those of pandas, NumPy and SciPy. None of them is imported here."""

from typing import Any


def native(data: Any) -> Any:
    """A Polars or Arrow table or column as pandas', a tensor as an array, and anything else as it is."""
    kind = type(data)
    if hasattr(kind, "to_pandas"):
        return data.to_pandas()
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
