"""Enough of Cloud Storage's JSON API, on loopback, for gcsfs and TensorStore."""

import contextlib
import email
import itertools
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

_GENERATIONS = itertools.count(1)


class _Objects(dict):
    """Each object's content and generation by its name, with the name and time of each upload."""

    def __init__(self):
        self.uploads = []


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, content=b"", **headers):
        if not isinstance(content, bytes):
            content, headers["Content_Type"] = json.dumps(content).encode(), "application/json"
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(content)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    def describe(self, name):
        content, generation = self.server.objects[name]
        when = "2026-01-01T00:00:00.000Z"
        described = {"kind": "storage#object", "bucket": "bucket", "name": name, "updated": when}
        return described | {"size": str(len(content)), "generation": str(generation)}

    def serve(self):
        url, objects = urlsplit(self.path), self.server.objects
        query = dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = re.fullmatch(r"(?:/\w+)?/storage/v1/b/bucket(/o/?)?(.*)", url.path)
        name = route and unquote(route[2])
        if not route or (name and name not in objects):
            self.answer(404, {"error": {"code": 404, "message": "Not found"}})
        elif self.command in ("POST", "PUT"):
            self.upload(query, body)
        elif self.command == "DELETE":
            del objects[name]
            self.answer(204)
        elif not route[1]:
            self.answer(200, {"name": "bucket"})
        elif not name:
            self.list(query.get("prefix", ""), query.get("delimiter"))
        elif query.get("alt") == "media":
            self.download(*objects[name])
        else:
            self.answer(200, self.describe(name))

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def upload(self, query, body):
        name = query.get("name")
        if query["uploadType"] == "resumable":
            where = f"{self.server.url}/upload/storage/v1/b/bucket/o?uploadType=media&name="
            return self.answer(200, Location=where + (name or json.loads(body)["name"]))
        if query["uploadType"] == "multipart":
            head = f"Content-Type: {self.headers['Content-Type']}\n\n".encode()
            metadata, content = email.message_from_bytes(head + body).get_payload()
            name, body = (
                json.loads(metadata.get_payload())["name"],
                content.get_payload(decode=True),
            )
        self.server.objects[name] = body, next(_GENERATIONS)
        self.server.objects.uploads.append((name, time.monotonic()))
        return self.answer(200, self.describe(name))

    def download(self, content, generation):
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return self.answer(200, content, x_goog_generation=generation)
        start, end = int(asked[1]), min(int(asked[2] or len(content)), len(content) - 1)
        part = f"bytes {start}-{end}/{len(content)}"
        return self.answer(
            206, content[start : end + 1], x_goog_generation=generation, Content_Range=part
        )

    def list(self, prefix, delimiter):
        names = [name for name in sorted(self.server.objects) if name.startswith(prefix)]
        deeper = {name for name in names if delimiter and "/" in name[len(prefix) :]}
        folders = {name[: name.index("/", len(prefix)) + 1] for name in deeper}
        items = [self.describe(name) for name in names if name not in deeper]
        self.answer(200, {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)})


@contextlib.contextmanager
def fake_bucket(home):
    """Serves gs://bucket. Gives its objects, and the variables that send every client to it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        host = f"127.0.0.1:{server.server_port}"
        server.objects, server.url = _Objects(), f"http://{host}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {
            "STORAGE_EMULATOR_HOST": server.url,
            "TENSORSTORE_GCS_HTTP_URL": server.url,
            "FSSPEC_GCS": '{"token": "anon"}',
            # The search for credentials must find none, and must not leave this server.
            **dict.fromkeys(("GCE_METADATA_ROOT", "GCE_METADATA_HOST", "GCE_METADATA_IP"), host),
            **dict.fromkeys(("HOME", "CLOUDSDK_CONFIG"), str(home)),
            "NO_GCE_CHECK": "true",
        }
        try:
            yield server.objects, variables
        finally:
            server.shutdown()
