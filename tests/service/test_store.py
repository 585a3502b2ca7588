"""What the store costs as it grows, and the index of a folder."""

import numpy as np
import pytest

from normtrace_service.errors import StoreFullError
from normtrace_service.settings import Settings
from normtrace_service.store.catalog import Catalog, TeamObjects
from normtrace_service.store.folder import Folder
from normtrace_service.store.layout import Upload

EIGHT_BYTES = [np.zeros(8, np.uint8)]


def fill(root, count):
    (root / "v1/datasets").mkdir(parents=True)
    for number in range(count):
        (root / f"v1/datasets/{number:064}.f64").write_bytes(bytes(8))


def test_a_page_and_an_upload_do_not_go_through_the_store(tmp_path, monkeypatch):
    def files_seen(count):
        fill(tmp_path / str(count), count)
        folder, seen = Folder(tmp_path / str(count)), []
        settings = Settings.model_construct(store_sync_seconds=1000)
        catalog = Catalog(TeamObjects(folder, None), settings)
        catalog.quota.recount()
        head = folder.head
        monkeypatch.setattr(folder, "head", lambda key: seen.append(key) or head(key))
        monkeypatch.delattr(Folder, "total")
        assert next(catalog.by_id(f"{49:064}.f64")).id == f"{50:064}"
        catalog.add(Upload("f" * 64, 8), EIGHT_BYTES, None)
        monkeypatch.undo()
        return len(seen)

    assert files_seen(2000) == files_seen(100) < 10


@pytest.mark.parametrize("index", [b"", b"not a database" * 99], ids=["lost", "damaged"])
def test_the_index_is_rebuilt_from_the_files(tmp_path, index):
    fill(tmp_path, 100)
    (tmp_path / "index-v1.sqlite").write_bytes(index)
    assert len(list(Folder(tmp_path).scan("v1/datasets/"))) == 100
    (tmp_path / f"v1/datasets/{0:064}.f64").unlink()
    assert Folder(tmp_path).total("v1/") == 99 * 8


def test_each_team_has_its_own_quota(tmp_path):
    folder, settings = Folder(tmp_path), Settings.model_construct(store_quota_bytes=8)
    for team in ("a", None, "ab"):
        catalog = Catalog(TeamObjects(folder, team), settings)
        catalog.add(Upload("0" * 64, 8), EIGHT_BYTES, None)
        with pytest.raises(StoreFullError):
            catalog.add(Upload("1" * 64, 8), EIGHT_BYTES, None)
