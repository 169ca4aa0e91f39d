"""A hub on localhost that serves one folder, and keeps its weights on a second server."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

MODEL = "owner/tiny"


class MockHub:
    def __init__(self, folder):
        self.folder = folder
        self.commit = "a" * 40
        self.token = None  # With one, the model is gated.
        self.failure = None  # The status of every answer.
        self.weight_budget = None  # Bytes, after which storage hangs up.
        self.takes_ranges = True
        self.range_error = 0  # Added to the start of a range.
        self.branch = "main"
        self.edit = lambda name, status, headers, body: (status, headers, body)
        self.address = self.storage_address = None
        self.storage_requests = []

    def answer(self, request):
        assert request.headers["Accept-Encoding"] == "identity"
        return self.edit(request.path.rpartition("/")[2], *self.plain_answer(request))

    def plain_answer(self, request):
        model, _, place = request.path[1:].partition("/resolve/")
        revision, _, name = place.partition("/")
        if self.failure:
            return self.failure, {}, b""
        if request.path == f"/api/models/{MODEL}/revision/{self.branch}":
            names = [str(file.relative_to(self.folder)) for file in self.folder.rglob("*.*")]
            listing = {"sha": self.commit, "siblings": [{"rfilename": name} for name in names]}
            return 200, {}, json.dumps(listing).encode()
        if model in ("owner/old-name", "ownerless"):
            return 307, {"Location": f"/{MODEL}/resolve/{place}"}, b""
        if model != MODEL:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if unquote(revision) not in (self.branch, self.commit):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if not (self.folder / name).exists():
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        body = (self.folder / name).read_bytes()
        headers = {"X-Repo-Commit": self.commit}
        if not name.endswith(".safetensors"):
            blob = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
            return 200, headers | {"ETag": f'W/"{blob}"'}, body
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        link = {"X-Linked-Etag": tag, "X-Linked-Size": len(body)}
        return 302, headers | link | {"Location": f"{self.storage_address}/{name}"}, b""

    def answer_from_storage(self, request):
        self.storage_requests.append(request.headers)
        span = request.headers["Range"] if self.takes_ranges else None
        start = int(span.removeprefix("bytes=").removesuffix("-")) + self.range_error if span else 0
        body = (self.folder / request.path[1:]).read_bytes()[start:]
        sent = body[: self.weight_budget]
        if self.weight_budget is not None:
            self.weight_budget -= len(sent)
        end = start + len(body)
        part = {"Content-Range": f"bytes {start}-{end - 1}/{end}"} if span else {}
        return 206 if span else 200, part | {"Content-Length": len(body)}, sent


@contextmanager
def serving(answer):
    """Gives the address of a server that responds with `answer`'s status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status, headers, self.body = answer(self)
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(self.body)} | headers).items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
