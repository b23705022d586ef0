import pytest

from tests.harvest.sql.notation import Harvest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def harvest(tmp_path):
    def run(text, name="job.sql", **options):
        (tmp_path / name).write_text(text)
        return Harvest(name, **options)

    return run
