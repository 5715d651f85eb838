"""The fixture that runs an example."""

import pytest

import priorsweep
from examples.gallery import GALLERY


@pytest.fixture
def example(request):
    """The results of the spec that the test is named after."""
    results = priorsweep.run(GALLERY[request.node.name.removeprefix("test_")])
    assert results.holds and results.description and not results.warnings
    return results
