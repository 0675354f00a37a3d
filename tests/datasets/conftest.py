"""Every test here gets an empty cache, and a local server in place of the real one."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from layerkit.datasets import _download


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:].partition("?")[0]
        self.server.requests.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        body, fault = self.server.files[name], self.server.fault
        self.send_response(200)
        if fault != "no length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault in ("cut", "stall") else body)
        if fault == "stall":
            self.server.finished.wait(10)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.files, self.requests, self.fault, self.finished = {}, [], None, threading.Event()

    def publish(self, name, body):
        """Serves the file, and returns its checksum."""
        self.files[name] = body
        return hashlib.sha256(body).hexdigest()

    def stop(self):
        self.finished.set()
        self.shutdown()
        self.server_close()


@pytest.fixture(autouse=True)
def server(monkeypatch):
    server = Server()
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_download, "DATASETS_URL", server.url)
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    (tmp_path / "keras" / "datasets").mkdir(parents=True)
    return tmp_path / "keras" / "datasets"
