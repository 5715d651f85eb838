"""What every kernel promises: mpmath's values, in any shape, each cell on its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reference.kernel_cases import KERNELS

pytestmark = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)


def test_agrees_with_mpmath(kernel):
    arguments, exact = kernel.load()
    errors = kernel.errors(arguments, exact)
    assert errors.max() < 1e-11, arguments[:, errors.argmax()]


def test_no_cell_depends_on_its_neighbours(kernel):
    arguments, _ = kernel.load()
    together = kernel(*arguments)
    for row in range(0, arguments.shape[1], 3):
        assert_array_equal(kernel(*arguments[:, row : row + 1])[:, 0], together[:, row])
    assert_array_equal(kernel(*np.tile(arguments, 20)), np.tile(together, 20))


def test_plain_floats_give_the_same_values(kernel):
    arguments, _ = kernel.load()
    together = kernel(*arguments)
    for row in range(0, arguments.shape[1], 3):
        alone = kernel(*arguments[:, row].tolist())
        assert_allclose(alone, together[:, row], rtol=1e-13, strict=True)


@pytest.mark.parametrize("start", [0, 10, 20])
def test_every_argument_may_have_an_axis_of_its_own(kernel, start):
    arguments, _ = kernel.load()
    axes = np.ix_(*(column[start : start + 2 + i] for i, column in enumerate(arguments)))
    for axis in axes:
        axis.flags.writeable = False
    assert_array_equal(kernel(*axes), kernel(*np.broadcast_arrays(*axes)), strict=True)


def test_any_one_argument_may_be_the_only_array(kernel):
    arguments, _ = kernel.load()
    for row in range(4):
        for position, column in enumerate(arguments):
            mixed = [*arguments[:position, row], column[:12], *arguments[position + 1 :, row]]
            expected = kernel(*np.broadcast_arrays(*mixed))
            assert_allclose(kernel(*mixed), expected, rtol=1e-13, strict=True)


def test_nan_in_gives_nan_out(kernel):
    for position in range(kernel.arity):
        arguments, _ = kernel.load()
        arguments[position] = np.nan
        assert np.isnan(kernel(*arguments)).all()


def test_no_cells_give_no_results(kernel):
    assert kernel(*np.empty((kernel.arity, 0))).shape[1:] == (0,)
