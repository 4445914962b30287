"""A client that sends as much of a request as it likes."""

import socket
from urllib.parse import urlsplit


class Connection:
    def __init__(self, url):
        self.socket = socket.create_connection((urlsplit(url).hostname, urlsplit(url).port), timeout=60)
        self.answers = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.answers.close()
        self.socket.close()

    def send_head(self, method, path, headers):
        lines = [f"{method} {path} HTTP/1.1", "Host: x", *(f"{name}: {value}" for name, value in headers.items())]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode())

    def status(self):
        """Reads the head of the next answer."""
        status, *_ = iter(lambda: self.answers.readline().strip(), b"")
        return int(status.split()[1])


class Upload(Connection):
    """Announces a body. Its first status is 100 if the server starts to read that body."""

    def __init__(self, url, path, headers, size, method="POST"):
        super().__init__(url)
        self.send_head(method, path, headers | {"Content-Length": size, "Expect": "100-continue"})

    def stall_after(self, size):
        assert self.status() == 100
        self.socket.sendall(b" " * size)
        return self
