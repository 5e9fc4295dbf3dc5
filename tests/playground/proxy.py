"""A loopback reverse proxy that drops, delays or answers selected requests, for any browser."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TIMEOUT_SECONDS = 120
HOP_HEADERS = {"connection", "content-length", "content-encoding", "transfer-encoding", "host"}


class Proxy(ThreadingHTTPServer):
    """Forwards to `client`, an httpx.Client. A `pattern` is searched for in the path and query."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.reset(None)

    def reset(self, client):
        self.client = client
        self.posted_paths = []
        self.responses = {}
        """Maps a pattern to the (status, body) that replaces the server's response."""
        self.dropped_patterns = []
        self.dropped_paths = []
        self.delays = {}

    @contextmanager
    def drop_requests(self, pattern=""):
        """Close the connection of each matching request without a response."""
        self.dropped_patterns.append(pattern)
        yield
        self.dropped_patterns.remove(pattern)

    @contextmanager
    def delay_requests(self, pattern):
        """Leave the bodies of matching requests unread until the block exits."""
        self.delays[pattern] = released = threading.Event()
        try:
            yield
        finally:
            released.set()

    def count_posts(self, pattern):
        return sum(bool(re.search(pattern, path)) for path in self.posted_paths)


class ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # The page aborts superseded requests.
            super().handle()

    def do_POST(self):
        self.server.posted_paths.append(self.path)
        self.do_GET()

    def do_GET(self):
        proxy = self.server
        for pattern, released in list(proxy.delays.items()):
            if re.search(pattern, self.path):
                released.wait(TIMEOUT_SECONDS)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if any(re.search(pattern, self.path) for pattern in proxy.dropped_patterns):
            proxy.dropped_paths.append(self.path)
            self.close_connection = True
            return
        status, headers, content = self.fetch_response(body)
        # Caching the modules halves the time to load the page.
        is_cacheable = self.path.endswith((".js", ".css"))
        headers["cache-control"] = "max-age=3600" if is_cacheable else "no-store"
        self.send_response_only(status)
        for name, value in (headers | {"content-length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def fetch_response(self, body):
        for pattern, (status, content) in list(self.server.responses.items()):
            if re.search(pattern, self.path):
                return status, {}, content
        headers = {
            name: value.encode("latin-1")
            for name, value in self.headers.items()
            if name.lower() not in HOP_HEADERS
        }
        response = self.server.client.request(
            self.command, self.path, content=body, headers=headers
        )
        headers = {n: value for n, value in response.headers.items() if n not in HOP_HEADERS}
        return response.status_code, headers, response.content
