import pytest

from tests.runs.project import Project, loopback_network


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "a project's földer"
    folder.mkdir()
    return Project(folder)


@pytest.fixture(scope="session")
def private_network():
    with loopback_network() as prefix:
        yield prefix
