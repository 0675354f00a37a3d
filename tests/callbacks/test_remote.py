import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import numpy as np
import pytest

from layerkit.callbacks import RemoteMonitor, remote
from tests.support import require

require("requests")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.path == "/slow":
            self.server.finished.wait(10)
        self.send_response(404 if self.path == "/absent" else 200)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.bodies, server.finished = f"http://127.0.0.1:{server.server_port}", [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.mark.filterwarnings("error")
def test_the_figures_arrive(server):
    for send_as_json in True, False:
        RemoteMonitor(server.url, send_as_json=send_as_json).on_epoch_end(3, {"loss": np.float32(2), "f1": np.ones(2)})
    plain, form = server.bodies
    assert json.loads(plain) == json.loads(parse_qs(form)["data"][0]) == {"epoch": 3, "loss": 2, "f1": [1, 1]}


@pytest.mark.parametrize(("path", "seconds", "message"), [("/absent", 30, "404"), ("/slow", 0.1, "does not answer")])
def test_training_outlives_a_failing_server(server, monkeypatch, path, seconds, message):
    monkeypatch.setattr(remote, "_PATIENCE_SECONDS", seconds)
    with pytest.warns(UserWarning, match=message):
        RemoteMonitor(server.url, path).on_epoch_end(0)
