import pytest


@pytest.fixture
def beside_examples(tmp_path, monkeypatch, pytestconfig):
    """Work where `examples/` is found, and where saved files do no harm."""
    (tmp_path / "examples").symlink_to(pytestconfig.rootpath / "examples")
    monkeypatch.chdir(tmp_path)
