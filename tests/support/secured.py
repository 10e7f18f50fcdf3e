"""A small HTTP server to put in front of Prometheus, or in the place of a broken one."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme


def certificates(directory, host):
    """Writes the client's files, and returns a server context that demands them."""
    authority = trustme.CA()
    client = authority.issue_cert("shorttail")
    authority.cert_pem.write_to_path(directory / "ca.crt")
    client.cert_chain_pems[0].write_to_path(directory / "tls.crt")
    client.private_key_pem.write_to_path(directory / "tls.key")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(host).configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    return context


@contextmanager
def server(answer, host="127.0.0.1", tls=None):
    """`answer` takes the request, and returns a status and a text."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            status, text = answer(self)
            self.send_response_only(status)
            self.send_header(
                "Content-Type", "application/json" if text[:1] == "{" else "text/plain"
            )
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET

    with ThreadingHTTPServer((host, 0), Handler) as listening:
        if tls:
            listening.socket = tls.wrap_socket(listening.socket, server_side=True)
        threading.Thread(target=listening.serve_forever, args=[0.02]).start()
        try:
            yield f"http{'s' * bool(tls)}://{host}:{listening.server_port}"
        finally:
            listening.shutdown()
