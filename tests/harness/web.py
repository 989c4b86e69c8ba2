"""Plain HTTP, with full control of the headers."""

import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Site:
    address: str
    token: str | None = None

    def request(self, method, path, body=None, **headers):
        content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        credential = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with closing(HTTPConnection(self.address, timeout=120)) as connection:
            connection.request(method, path, content, credential | headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def get(self, path, **headers):
        return self.request("GET", path, **headers)

    def post(self, path, body=None, **headers):
        return self.request("POST", path, body, **headers)
