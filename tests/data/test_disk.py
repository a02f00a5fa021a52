import numpy as np

from hbfast.data import disk


def test_rows_on_disk_read_as_they_do_in_memory(monkeypatch):
    monkeypatch.setattr(disk, "CHUNK_BYTES", 500)
    rng, stored = np.random.default_rng(0), disk.DiskArray(3)
    rows = rng.random((1000, 3))
    for part in np.split(rows, [0, 7, 600]):
        stored.append(part)
    for wanted in (slice(0), slice(None), slice(333, 2000), slice(1, None, 7), *map(np.flatnonzero, rows.T > 0.9)):
        np.testing.assert_array_equal(stored[wanted], rows[wanted])
    np.testing.assert_array_equal(stored.reshape(3000, 1)[np.arange(0)], np.empty((0, 1)))
