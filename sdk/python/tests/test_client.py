"""The client against servers that are not gateways. The binary's own tests have it talk to a real one."""

import json
import os
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import patch

from porpoise import Client, ClientError


def run(state):
    ended_at = None if state == "running" else "2026-01-01T00:00:00Z"
    body = {"id": "r", "workflow": "w", "url": "", "state": state, "reason": None, "ended_at": ended_at}
    return 200, {}, json.dumps(body)


class Requests(unittest.TestCase):
    def setUp(self):
        home = tempfile.TemporaryDirectory()
        self.addCleanup(home.cleanup)
        self.home = Path(home.name)
        variables = patch.dict(os.environ, {"HOME": home.name}, clear=True)
        variables.start()
        self.addCleanup(variables.stop)

    def serve(self, *answers):
        """Its URL, and the tokens that it is sent."""
        left, tokens = list(answers), []
        paths = self.paths = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                tokens.append(self.headers["Authorization"])
                paths.append(self.path)
                if answer := left.pop(0):
                    self.send_response_only(answer[0])
                    for header in answer[1].items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(answer[2].encode())

        server = HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", tokens

    def test_the_token_goes_to_no_proxy_and_follows_no_redirect(self):
        other, leaked = self.serve(run("running"))
        url, tokens = self.serve((307, {"Location": other}, ""))
        os.environ.update(PORPOISE_URL=url, PORPOISE_TOKEN="t", http_proxy=other)
        self.assertRaisesRegex(ClientError, "307.*redirects are not followed", Client().run, "r")
        self.assertEqual((tokens, leaked), (["Bearer t"], []))

    def test_every_request_names_the_project(self):
        url, _ = self.serve(*[run("running")] * 4)
        Client(url, "t").run("r")
        os.environ["PORPOISE_PROJECT"] = "a&b"
        Client(url, "t").run("r").refresh()
        Client(url, "t", project="café").run("r")
        queries = [path.removeprefix("/v1/runs/r") for path in self.paths]
        self.assertEqual(queries, ["", "?project=a%26b", "?project=a%26b", "?project=caf%C3%A9"])

    def test_a_wait_goes_on_through_an_outage(self):
        url, _ = self.serve(run("running"), None, (503, {}, "away"), run("running"), run("succeeded"))
        self.assertEqual(Client(url, "t").run("r").wait().state, "succeeded")

    def test_what_is_not_a_gateway_is_named(self):
        url, _ = self.serve((200, {}, "<html>"))
        self.assertRaisesRegex(ClientError, "is not JSON", Client(url, "t").run, "r")
        for bad in ["localhost:1", "ftp://localhost", "http://a:b@localhost", "http://localhost:port"]:
            self.assertRaisesRegex(ClientError, "must be http", Client, bad, "t")

    def test_a_kept_token_is_not_sent_once_its_gateway_has_gone(self):
        url, _ = self.serve()
        (self.home / "address.json").write_text(json.dumps({"url": url, "keeps_token": True}))
        (self.home / "admin-token").write_text("kept")
        self.assertRaisesRegex(ClientError, "no gateway is running on", Client, data=self.home)
        self.assertRaisesRegex(ClientError, "no token for", Client, url)
