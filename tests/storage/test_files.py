"""File handling in save and load: paths, atomic writes, and corrupt or unrelated files."""

import errno
import gzip
import io
import lzma
import os
import pickle
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ckmeans
from ckmeans import KMeans
from helpers.assertions import assert_same_bits
from helpers.model_cases import NUMERIC_ROWS, TABLE
from helpers.processes import requires_posix
from helpers.saved_models import get_entries, load_entries, write_to_bytes

MODEL = KMeans(3).fit(NUMERIC_ROWS)
OTHER_MODEL = KMeans(5).fit(NUMERIC_ROWS)


@pytest.mark.parametrize("name", ["model.npz", "model", "größe.km", "n" * 255])
@pytest.mark.parametrize("convert_path", [str, os.fsencode, lambda path: path])
def test_save_does_not_alter_the_file_name(tmp_path, name, convert_path):
    MODEL.save(convert_path(tmp_path / name))
    assert os.listdir(tmp_path) == [name]
    assert (tmp_path / name).read_bytes() == write_to_bytes(MODEL.save)
    assert ckmeans.load(convert_path(tmp_path / name)).inertia_ == MODEL.inertia_


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")], ids=type)
def test_failed_write_preserves_the_existing_file(tmp_path, monkeypatch, error):
    def raise_error(file_descriptor):
        raise error

    MODEL.save(tmp_path / "model")
    monkeypatch.setattr(os, "fsync", raise_error)
    with pytest.raises(type(error)):
        OTHER_MODEL.save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    assert ckmeans.load(tmp_path / "model").inertia_ == MODEL.inertia_


def test_save_is_atomic_for_concurrent_readers(tmp_path):
    path = tmp_path / "model"
    MODEL.save(path)
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(call, path) for call in [MODEL.save, ckmeans.load, OTHER_MODEL.save, ckmeans.load] * 15]
    assert {future.result().inertia_ for future in futures[1::2]} <= {MODEL.inertia_, OTHER_MODEL.inertia_}
    assert not any(future.result() for future in futures[::2])


@requires_posix
def test_save_preserves_symlinks_and_permissions(tmp_path):
    path = tmp_path / "model"
    link = tmp_path / "latest"
    reference_file = tmp_path / "ordinary"
    MODEL.save(path)
    reference_file.touch()
    assert path.stat().st_mode == reference_file.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    OTHER_MODEL.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert ckmeans.load(path).inertia_ == OTHER_MODEL.inertia_


@requires_posix
def test_save_and_load_through_a_fifo(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        loaded = pool.submit(ckmeans.load, pipe)
        MODEL.save(pipe)
    assert loaded.result().inertia_ == MODEL.inertia_
    assert pipe.is_fifo()


@pytest.mark.parametrize("mode", ["wb", "ab"])
@pytest.mark.parametrize("open_file", [open, gzip.open, lzma.open], ids=["plain", "gzip", "lzma"])
def test_save_and_load_with_a_file_object(tmp_path, open_file, mode):
    with open_file(tmp_path / "model", mode) as file:
        MODEL.save(file)
    with open_file(tmp_path / "model", "rb") as file:
        assert_same_bits(ckmeans.load(file).transform(NUMERIC_ROWS), MODEL.transform(NUMERIC_ROWS))


@requires_posix
def test_errors_report_the_given_path(tmp_path):
    for call in MODEL.save, ckmeans.load:
        with pytest.raises(FileNotFoundError, match=r"nowhere/model\.npz"):
            call(tmp_path / "nowhere/model.npz")
        with pytest.raises(IsADirectoryError):
            call(tmp_path)
    with pytest.raises(IsADirectoryError):
        MODEL.save(f"{tmp_path}/folder/")
    with pytest.raises(ckmeans.NotFittedError):
        KMeans().save(tmp_path / "model")
    assert not os.listdir(tmp_path)


def test_truncation_at_any_offset_is_detected():
    content = write_to_bytes(MODEL.save)
    for size in range(len(content)):
        with pytest.raises(ValueError, match=f"is truncated: it ends after {size:,} bytes"):
            ckmeans.load(io.BytesIO(content[:size]))


def test_bit_flip_raises_or_loads_the_same_model():
    model = KMeans(3, scale=True).fit(NUMERIC_ROWS)
    content = write_to_bytes(model.save)
    expected = pickle.dumps(ckmeans.load(io.BytesIO(write_to_bytes(model.save))))
    # Checksums cover the entries but not the ZIP central directory, so every byte of the directory is tested.
    for offset in [*range(0, len(content), 23), *range(content.index(b"PK\x01\x02"), len(content))]:
        corrupted = bytearray(content)
        corrupted[offset] ^= 1 << offset % 8
        try:
            actual = pickle.dumps(ckmeans.load(io.BytesIO(corrupted)))
        except ValueError as error:
            assert "is damaged" in str(error) or "is truncated" in str(error)  # noqa: PT017
        else:
            assert actual == expected


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (b"a,b\n1,2\n", "not an .npz"),
        (write_to_bytes(lambda file: np.save(file, NUMERIC_ROWS)), "not an .npz"),
        (write_to_bytes(lambda file: np.savez(file, centers=NUMERIC_ROWS))[:200], "not an .npz"),
        (write_to_bytes(lambda file: np.savez(file, centers=NUMERIC_ROWS)), "from_centers"),
        (write_to_bytes(np.savez), "no ckmeans_format entry"),
        (pickle.dumps(MODEL), "pickle.load"),
        (gzip.compress(write_to_bytes(MODEL.save)), "gzip.open"),
    ],
    ids=["csv", "npy", "truncated npz", "npz", "empty npz", "pickle", "gzip"],
)
def test_unrelated_file_raises_with_a_hint(tmp_path, content, hint):
    (tmp_path / "unrelated").write_bytes(content)
    with pytest.raises(ValueError, match=f"unrelated' is not a ckmeans model.*{hint}"):
        ckmeans.load(tmp_path / "unrelated")


def test_newer_format_version_raises():
    with pytest.raises(ValueError, match="newer release of ckmeans, in format 3"):
        load_entries({"ckmeans_format": np.array(3)})
    state = MODEL.__getstate__()
    state["_entries"]["ckmeans_format"] = 3
    with pytest.raises(ValueError, match="pickled model was saved by a newer release"):
        KMeans().__setstate__(state)


def test_embedded_pickle_is_not_loaded():
    with pytest.raises(ValueError, match=r"is damaged.*pickled objects"):
        load_entries(get_entries(MODEL) | {"points": MODEL.cluster_centers_.astype(object)})


def test_load_accepts_the_opposite_byte_order():
    model = KMeans(3).fit(TABLE)
    entries = get_entries(model)
    arrays = {name: value for name, value in entries.items() if isinstance(value, np.ndarray)}
    swapped = {name: array.astype(array.dtype.newbyteorder()) for name, array in arrays.items()}
    assert_same_bits(load_entries(entries | swapped).transform(TABLE), model.transform(TABLE))
