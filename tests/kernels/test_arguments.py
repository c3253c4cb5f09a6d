"""The bindings refuse what the kernels could not safely read or write."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.cells_reference import LAYOUTS, Cells, Shape, assert_close

ROWS, COLS, WIDTH = 9, 21, 8


def calls(cells):
    """Good arguments for each kernel, with the data's tuple spread out after its loss."""

    def arrays(*shapes):
        return [np.ones(shape) for shape in shapes]

    U, V, z = (ROWS, WIDTH), (COLS, WIDTH), cells.layout.cells
    data = list(cells.data)
    return {
        "products": arrays(U, V, z),
        "multiply": arrays(z, U, V, U, V),
        "gram_product": arrays(z, ROWS, V, V),
        "value_gradient": data + arrays(U, V, U, V, z),
        "hessian_vector": data + arrays(U, V, U, V, U, V),
        "hessian_form": data + arrays(U, V, U, V),
        "curvature": data + arrays(U, V, U, V),
        "hessian_diagonal": data + arrays(U, V, U, V),
        "update_rows": [*data, *arrays((2, ROWS), (3, WIDTH)), 0.5, *arrays(U, U, V, V, ROWS, z)],
        "term_curvature": data + arrays(U, V, z, WIDTH),
        "column_curvature": data + arrays(U, V, V, z, (3, COLS)),
    } | ({"gram_matrix": arrays(z, ROWS, (COLS, COLS))} if hasattr(cells.layout, "gram_matrix") else {})


def call(cells, name, arguments, threads=1):
    if isinstance(arguments[0], tuple):
        arguments = [tuple(arguments[:4]), *arguments[4:]]
    return getattr(cells.layout, name)(*arguments, threads)


@st.composite
def damages(draw):
    """A function that gives an array another shape, stride, type or alignment."""
    step, change = draw(st.sampled_from([-2, -1, 2, 3])), draw(st.sampled_from([-2, -1, 1, 5]))
    dtype = draw(st.sampled_from(["f4", "f2", ">f8", "i8", "c16", "O"]))
    choices = [
        lambda a: np.ones((len(a) + change, *a.shape[1:])),
        lambda a: np.ones((*a.shape[:-1], a.shape[-1] + change)),
        lambda a: np.repeat(a, abs(step), axis=0)[::step],
        lambda a: np.repeat(a, abs(step), axis=-1)[..., ::step],
        lambda a: np.broadcast_to(1.0, a.shape),
        lambda a: a.astype(dtype),
        lambda a: a[None],
        lambda a: a.tolist(),
        lambda a: np.zeros(a.nbytes + 1, np.uint8)[1:].view(float).reshape(a.shape),
    ]
    return draw(st.sampled_from(choices))


@pytest.mark.parametrize("kind", LAYOUTS)
@given(damage=damages())
def test_each_array_is_checked(kernels, kind, damage):
    cells = Cells.random(kernels, kind, Shape(ROWS, COLS, WIDTH), weighted=True)
    for name, good in calls(cells).items():
        call(cells, name, good)
        for k in (k for k, argument in enumerate(good) if isinstance(argument, np.ndarray)):
            with pytest.raises((TypeError, ValueError), match=r"wrong|must be|not aligned"):
                call(cells, name, [*good[:k], damage(good[k]), *good[k + 1 :]])


@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_read_only_array_is_never_written(kernels, kind):
    cells = Cells.random(kernels, kind, Shape(ROWS, COLS, WIDTH), "logcosh", weighted=True)
    for name, arguments in calls(cells).items():
        for array in (argument for argument in arguments if isinstance(argument, np.ndarray)):
            array[:] = before = cells.rng.random(array.shape)
            array.flags.writeable = False
            try:
                call(cells, name, arguments)
            except ValueError as refusal:
                assert "read-only" in str(refusal)
            np.testing.assert_array_equal(array, before)
            array.flags.writeable = True


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_bits_do_not_depend_on_where_the_arrays_lie(kernels, kind, loss):
    def results(name, shift):
        cells = Cells.random(kernels, kind, Shape(ROWS, COLS, WIDTH, 0.9), loss, weighted=True)
        arguments, arrays = calls(cells)[name], []
        for k, old in enumerate(arguments):
            if isinstance(old, np.ndarray):
                room = np.empty(old.size + 16)
                start = -room.ctypes.data // 8 % 8 + shift
                arguments[k] = room[start : start + old.size].reshape(old.shape)
                arguments[k][:] = cells.rng.random(old.shape)
                arrays.append(arguments[k])
        return call(cells, name, arguments), *(array.tobytes() for array in arrays)

    for name in calls(Cells.random(kernels, kind, Shape(ROWS, COLS, WIDTH))):
        assert len({results(name, shift) for shift in range(4)}) == 1, name


@pytest.mark.parametrize("threads", [-1, 0, 1000])
def test_any_thread_count_gives_the_answer(kernels, threads):
    cells = Cells.random(kernels, "sparse", Shape(300, 60, 70))
    U, V = cells.factors(70)
    value = cells.layout.value_gradient(cells.data, U, V, U.copy(), V.copy(), None, threads)
    assert_close(value, cells.terms(U @ V.T)[0].sum())


def test_listed_cells_need_a_dense_layout_of_their_shape(kernels):
    cells = Cells.random(kernels, "listed", Shape(ROWS, COLS, 1))
    for layout in (cells.data[3], kernels.cells.Dense(ROWS, COLS - 1)):
        with pytest.raises(ValueError, match="dense layout of the same shape"):
            layout.value_gradient(cells.data, *cells.factors(1), None, None, None, 1)


def test_a_sweep_needs_padded_factors(kernels):
    cells = Cells.random(kernels, "sparse", Shape(ROWS, COLS, 3))
    U, V = cells.factors(3)
    with pytest.raises(ValueError, match="not padded"):
        cells.layout.column_curvature(cells.data, U, V, V, None, np.empty((3, COLS)), 1)
