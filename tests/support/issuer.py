"""A small OpenID Connect issuer on loopback."""

import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.support.certificates import LoopbackServer

AUDIENCE = "syncledger"


class Issuer(LoopbackServer):
    """`fault` is None, "error", "garbage" or "silence"."""

    def __init__(self, tls=None):
        super().__init__(_Handler, tls)
        self.discovery = {
            "issuer": self.url,
            "jwks_uri": f"{self.url}/keys",
            **{f"{step}_endpoint": f"{self.url}/{step}" for step in ("registration", "authorization", "token")},
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }
        self.settings = {"OIDC_ISSUER": self.url, "OIDC_AUDIENCE": AUDIENCE}
        self.published, self.fetches, self.fault = [], 0, None
        self.closing = threading.Event()
        self.rotate()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def rotate(self, algorithm="RS256", key=None):
        """Publishes a new key beside the old ones, and signs with it from now on."""
        self.algorithm, self.key_id = algorithm, secrets.token_hex(4)
        self.key = key or new_key(algorithm)
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(self.key.public_key(), as_dict=True)
        self.published.append(public | {"kid": self.key_id, "alg": algorithm, "use": "sig"})

    def token(self, sub="ada", key=None, algorithm=None, header=None, **claims):
        """A claim that is given as None is left out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": sub, "exp": int(time.time()) + 600} | claims
        payload = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
        algorithm = algorithm or self.algorithm
        key = None if algorithm == "none" else jwt.Key.load(key or self.key, algorithm)
        header = {"kid": self.key_id} if header is None else header
        return jwt.PyJWS().encode(payload, key, algorithm, header)

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()


def new_key(algorithm="RS256"):
    return rsa.generate_private_key(65537, 2048) if algorithm == "RS256" else ec.generate_private_key(ec.SECP256R1())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        issuer.fetches += self.path != "/keys"
        if issuer.fault == "silence":
            issuer.closing.wait()
            return
        document = {"/.well-known/openid-configuration": issuer.discovery, "/keys": {"keys": issuer.published}}
        if self.path not in document:
            self.send_error(404)
            return
        body = b"<html>" if issuer.fault == "garbage" else json.dumps(document[self.path]).encode()
        self.send_response(500 if issuer.fault == "error" else 200)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        """Registers any client, and takes an authorization code for the name of whoever signed in."""
        asked = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            status, answer = 201, json.loads(asked) | {"client_id": "host"}
        else:
            token = self.server.token(dict(parse_qsl(asked))["code"], client_id="host")
            status, answer = 200, {"access_token": token, "token_type": "Bearer"}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass
