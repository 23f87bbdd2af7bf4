"""Carries a local TCP connection to a port of a pod."""

import socket
import threading
from contextlib import suppress

import websocket

_DATA, _ERROR = 0, 1
_BLOCK = 64 * 1024


def relay(local: socket.socket, remote: websocket.WebSocket) -> None:
    """Returns when either side has closed. `remote` is a pod's `portforward` for one port."""
    remote.settimeout(None)  # a browser keeps idle connections
    inward = threading.Thread(target=_inward, args=(local, remote), daemon=True)
    inward.start()
    with suppress(websocket.WebSocketException, OSError):
        _outward(remote, local)
    with suppress(OSError):
        local.shutdown(socket.SHUT_RDWR)
    inward.join()
    remote.shutdown()


def _inward(local: socket.socket, remote: websocket.WebSocket) -> None:
    with suppress(websocket.WebSocketException, OSError):
        while block := local.recv(_BLOCK):
            remote.send_binary(bytes([_DATA]) + block)
    with suppress(websocket.WebSocketException, OSError):
        # Wakes the other direction.
        remote.abort()


def _outward(remote: websocket.WebSocket, local: socket.socket) -> None:
    announced = set()
    while True:
        opcode, frame = remote.recv_data()
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            return
        if not frame:
            continue
        if frame[0] not in announced:  # each channel opens with the port's number
            announced.add(frame[0])
        elif frame[0] == _ERROR:
            return
        else:
            local.sendall(frame[1:])
