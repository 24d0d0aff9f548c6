# SPDX-License-Identifier: BSD-3-Clause
"""A client for the JSON-RPC socket of an SPDK program."""
import json
import socket
from pathlib import Path
from typing import Any

from process import TIMEOUT


class Call:
    """One request. Each has its own connection, so that a long one holds up no other."""

    def __init__(self, path: Path, method: str, params: dict[str, Any]) -> None:
        self._method = method
        self._socket = socket.socket(socket.AF_UNIX)
        request = {"jsonrpc": "2.0", "id": 1, "method": method}
        try:
            self._socket.connect(str(path))
            self._socket.sendall(json.dumps(request | ({"params": params} if params else {}))
                                 .encode())
        except OSError:
            self._socket.close()
            raise

    def result(self, timeout: float = TIMEOUT) -> Any:
        self._socket.settimeout(timeout)
        with self._socket, self._socket.makefile() as replies:
            line = replies.readline()
        assert line, f"the program ended before it answered {self._method}"
        reply = json.loads(line)
        assert "error" not in reply, f"{self._method}: {reply['error']['message']}"
        return reply["result"]
