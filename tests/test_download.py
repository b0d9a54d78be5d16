"""`download`, against a mock of the DOI resolver and of Zenodo on loopback."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from requests.adapters import HTTPAdapter

import galscale
from galscale import GalscaleError
from galscale.cli import main

RECORD = {
    f"{kind}_nndata_{share}.h5": f"synthetic {kind} {share}".encode() * 1000
    for kind in ("central", "satellite")
    for share in ("train", "test", "pred", "dark")
}
NEEDED = {name: data for name, data in RECORD.items() if "_t" in name}


class Mock(BaseHTTPRequestHandler):
    def do_GET(self):
        server, status, headers, body = self.server, 200, {}, b""
        if self.path == "/doi.org/10.5281/zenodo.7358460":
            status, headers = 302, {"Location": "https://zenodo.org/records/7358460"}
        elif self.path == "/zenodo.org/api/records/7358460":
            files = [
                {
                    "key": name,
                    "checksum": f"md5:{hashlib.md5(data).hexdigest()}",
                    "links": {"self": f"https://zenodo.org/content/{name}"},
                }
                for name, data in server.listed.items()
            ]
            body = server.answer or json.dumps({"id": 7358460, "files": files}).encode()
        elif self.path.startswith("/zenodo.org/content/"):
            server.fetched.append(name := self.path.rpartition("/")[2])
            body = server.served[name]
        elif self.path != "/zenodo.org/records/7358460":
            status = 404
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def zenodo(monkeypatch):
    """Every request goes to the mock, past any proxy, and no other address can be resolved."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
    server.listed, server.served, server.fetched = dict(RECORD), dict(RECORD), []
    server.answer, server.online = None, True
    send, resolve = HTTPAdapter.send, socket.getaddrinfo

    def redirected(adapter, request, **settings):
        local = request.copy()
        local.url = request.url.replace("https://", f"http://127.0.0.1:{server.server_port}/")
        response = send(adapter, local, **settings | {"proxies": {}})
        response.url, response.request = request.url, request
        return response

    def only_the_mock(host, port, *others):
        assert (host, port) == server.server_address
        if not server.online:
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return resolve(host, port, *others)

    monkeypatch.setattr(HTTPAdapter, "send", redirected)
    monkeypatch.setattr(socket, "getaddrinfo", only_the_mock)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_only_the_needed_files_are_fetched_and_only_once(zenodo, tmp_path, capsys):
    folder = tmp_path / "new" / "ct23"
    assert main(["download", "ct23", str(folder)]) == 0
    assert "100%" in capsys.readouterr().err
    assert (contents(folder), sorted(zenodo.fetched)) == (NEEDED, sorted(NEEDED))
    zenodo.fetched.clear()
    (folder / "central_nndata_test.h5").write_bytes(b"truncated")
    assert main(["download", "ct23", str(folder), "--quiet"]) == 0
    assert (contents(folder), zenodo.fetched) == (NEEDED, ["central_nndata_test.h5"])
    assert capsys.readouterr() == ("", "")


def test_a_corrupt_transfer_leaves_no_file_and_keeps_the_others(zenodo, tmp_path):
    zenodo.served["satellite_nndata_test.h5"] = b"something else"
    with pytest.raises(GalscaleError, match=r"satellite_nndata_test\.h5 did not arrive whole"):
        galscale.download("ct23", tmp_path)
    assert set(contents(tmp_path)) == set(NEEDED) - {"satellite_nndata_test.h5"}


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"online": False}, r"cannot be read \(no connection\).*login node"),
        ({"answer": b'{"status": 429}'}, "no list of files"),
        ({"answer": b"<html>"}, "cannot be read"),
        ({"listed": {"all.tar": b""}}, "lacks central_nndata_train.h5.*it has all.tar"),
    ],
)
def test_a_record_that_cannot_be_used_is_refused(state, message, zenodo, tmp_path):
    vars(zenodo).update(state)
    with pytest.raises(GalscaleError, match=message):
        galscale.download("ct23", tmp_path / "ct23")
    assert not any(tmp_path.iterdir())


def test_an_unknown_set_is_refused(tmp_path):
    with pytest.raises(GalscaleError, match="'tng'; expected one of ct23"):
        galscale.download("tng", tmp_path)
