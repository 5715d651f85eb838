import pytest

from reports.reading import SPECS, report_of


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """Each example's report, by its stem."""
    folder = tmp_path_factory.mktemp("gallery")
    specs = sorted(SPECS.glob("*.*ml"))
    return {spec.stem: report_of(spec, folder / spec.stem) for spec in specs}
