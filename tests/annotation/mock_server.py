"""An HTTP server on loopback whose responses a test chooses, and which records each request."""

from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class MockHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        response = self.server.routes.get(self.path, (404, {}, b""))
        status, headers, body = response(self) if callable(response) else response
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def run_mock_server():
    """Its `routes` map a path to (status, headers, body), or to a function of the request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHandler) as server:
        server.routes, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
