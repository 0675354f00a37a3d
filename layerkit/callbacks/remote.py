"""Sending each epoch's figures to a server."""

import json
import threading
import warnings
from typing import Any

import numpy as np

from layerkit._common import extras
from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks

_PATIENCE_SECONDS = 30.0


def _plain(value: Any) -> Any:
    if not hasattr(value, "__array__"):
        return value
    return array.item() if (array := np.asarray(value)).size == 1 else array.tolist()


class RemoteMonitor(Callback):
    """Posts each epoch's figures to a server. If that fails or takes 30 s, training goes on with a warning.

    Args:
        root: The server's address.
        path: What follows it in the URL.
        field: The form's field that holds the figures, as JSON.
        headers: Further HTTP headers.
        send_as_json: Whether the body is the JSON itself, and no form.

    Examples:
        >>> from layerkit import callbacks
        >>> monitor = callbacks.RemoteMonitor("https://example.org", send_as_json=True)
        >>> monitor.root + monitor.path
        'https://example.org/publish/epoch/end/'
    """

    def __init__(
        self,
        root: str = "http://localhost:9000",
        path: str = "/publish/epoch/end/",
        field: str = "data",
        headers: dict[str, str] | None = None,
        send_as_json: bool = False,
    ) -> None:
        if not str(root).startswith(("http://", "https://")):
            raise ValueError(f"root must start with http:// or https://, got {root!r}")
        extras.require("requests", "remote", "RemoteMonitor")
        self.root, self.path, self.field, self.headers, self.send_as_json = root, path, field, headers, send_as_json

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if not ranks.is_first():
            return
        requests = extras.require("requests", "remote", "RemoteMonitor")
        figures = {"epoch": epoch} | {name: _plain(value) for name, value in (logs or {}).items()}
        body = {"json": figures} if self.send_as_json else {"data": {self.field: json.dumps(figures)}}
        outcome: list[object] = ["it does not answer"]

        def post() -> None:
            try:
                requests.post(self.root + self.path, **body, headers=self.headers).raise_for_status()
                outcome.append(None)
            except Exception as error:
                outcome.append(error)

        # The library's own timeout is for each read, and so lets a slow server hold training up without end.
        (thread := threading.Thread(target=post, daemon=True)).start()
        thread.join(_PATIENCE_SECONDS)
        if (problem := outcome[-1]) is not None:
            warnings.warn(f"RemoteMonitor could not send epoch {epoch + 1} to {self.root}: {problem}", stacklevel=2)
