"""Built-in and TFDS sets. Every remote is replaced by small files on a loopback server."""

import gzip
import hashlib
import http.server
import json
import socket
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from cdcgen_jax.data import downloads, open_source
from cdcgen_jax.errors import UserError

PIXELS = np.arange(3 * 28 * 28).astype(np.uint8).reshape(3, 28, 28, 1)
FILES = {
    "zip.train.gz": b"6.0000" + b" -1" * 255 + b" 1 \n" + b"5.0000" + b" 0.2" * 256 + b" \n",
    "zip.test.gz": b"6" + b" 1" * 256 + b"\n",
    "train-images-idx3-ubyte.gz": bytes(16) + PIXELS[:2].tobytes(),
    "train-labels-idx1-ubyte.gz": bytes(8) + bytes([9, 0]),
    "t10k-images-idx3-ubyte.gz": bytes(16) + PIXELS[2:].tobytes(),
    "t10k-labels-idx1-ubyte.gz": bytes(8) + bytes([9]),
}


@pytest.fixture
def served(make_folder, monkeypatch):
    """The folder that the server serves."""
    packed = {name: gzip.compress(data) for name, data in FILES.items()}
    folder = make_folder(packed, "served")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        for name, remote in list(downloads.REMOTES.items()):
            checksums = {file: hashlib.sha256(packed[file]).hexdigest() for file in remote.checksums}
            url = f"http://127.0.0.1:{server.server_port}/"
            monkeypatch.setitem(downloads.REMOTES, name, downloads.Remote(url, checksums))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder
        server.shutdown()


def forbid_sockets(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("opened a socket"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("looked up a host"))


def test_usps_downloads_once(served, options, monkeypatch):
    first = open_source("usps", options)
    forbid_sockets(monkeypatch)
    for name in ("usps", "tfds:cdcgen_usps"):
        source = open_source(name, options)
        train, test = source.load((16, 16, 1))
        assert [source.class_names[label] for label in train.labels] == ["6", "5"]
        assert train.images[:, -1, -2:, 0].tolist() == [[0, 255], [153, 153]]
        assert (test.images.min(), source.fingerprint) == (255, first.fingerprint)


@pytest.mark.parametrize(
    ("name", "classes"), [("mnist", ("0", "9")), ("fashion_mnist", ("T-shirt/top", "Ankle boot"))]
)
def test_manual_files_need_no_socket(served, options, monkeypatch, name, classes):
    forbid_sockets(monkeypatch)
    source = open_source(name, replace(options, manual_dir=served))
    split = source.load_all((28, 28, 1))
    assert (source.class_names, split.labels.tolist(), source.test_count) == (classes, [1, 0, 1], 1)
    np.testing.assert_array_equal(split.images, PIXELS)


def test_failed_download_names_the_way_out(served, options):
    (served / "zip.train.gz").unlink()
    with pytest.raises(
        UserError, match=r"(?s)http://\S+/zip.train.gz.*zip.test.gz.*--manual_dir.*quickstart"
    ):
        open_source("usps", options)


def test_damaged_files_are_never_used(served, options):
    path = served / "zip.test.gz"
    whole = path.read_bytes()
    path.write_bytes(whole[:-5])
    with pytest.raises(UserError, match="zip.test.gz has the wrong checksum"):
        open_source("usps", replace(options, manual_dir=served))
    with pytest.raises(UserError, match="zip.test.gz arrived with the wrong checksum"):
        open_source("usps", options)
    assert [file.name for file in (options.cache_dir / "downloads/usps").iterdir()] == ["zip.train.gz"]
    path.write_bytes(whole)
    (options.cache_dir / "downloads/usps/zip.train.gz").write_bytes(b"damaged later")
    assert open_source("usps", options).train_count == 2


def test_tfrecord_format(served, options, contents):
    from array_record.python.array_record_module import ArrayRecordReader

    expected = contents(open_source("usps", options))
    folder = options.cache_dir / "tfds/cdcgen_usps/1.0.0"
    for shard in list(folder.glob("*.array_record-*")):
        records = ArrayRecordReader(str(shard)).read_all()
        framed = b"".join(len(data).to_bytes(8, "little") + bytes(4) + data + bytes(4) for data in records)
        shard.with_name(shard.name.replace("array_record", "tfrecord")).write_bytes(framed)
        shard.unlink()
    info = folder / "dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "tfrecord"}))
    assert contents(open_source("tfds:cdcgen_usps", options)) == expected


@pytest.mark.parametrize("name", ["tfds:absent_set", "tfds:space:absent_set", "tfds:"])
def test_unprepared_set(options, monkeypatch, name):
    forbid_sockets(monkeypatch)
    with pytest.raises(UserError, match="not prepared|cannot be opened"):
        open_source(name, options)


def test_bundled_sets(options):
    train, test = open_source("mnist_5k", options).load((28, 28, 1))
    assert (np.bincount(train.labels).tolist(), np.bincount(test.labels).tolist()) == ([400] * 10, [100] * 10)
    train, test = open_source("uci_digits", options).load((8, 8, 1))
    assert (len(train.images), len(test.images), train.images.max()) == (1297, 500, 255)
    assert train.images[0, 0, :, 0].tolist() == [0, 0, 80, 207, 143, 16, 0, 0]
