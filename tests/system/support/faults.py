"""Ways for the loopback project to misbehave.

A fault gets the request's handler, and `answer`, which serves the request and returns its reply.
"""

import gzip
import re

from loopback import Handler, Reply, md5


class DigestProxy(Handler):
    """Serves only requests that prove the password "secret" of the user "ada"."""

    def do_POST(self):
        given = dict(re.findall(r'(\w+)="([^"]*)"', self.headers.get("Proxy-Authorization", "")))
        request = md5(f"{self.command}:{given.get('uri')}".encode())
        if given.get("response") == md5(f"{md5(b'ada:site:secret')}:once:{request}".encode()):
            super().do_POST()
        else:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send(Reply(b"who?", 407, {"Proxy-Authenticate": 'Digest realm="site", nonce="once"'}))


def reply(body, status=200, **headers):
    """Sends this and leaves the request unserved."""
    data = body.encode() if isinstance(body, str) else body
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda handler, _: handler.send(Reply(data, status, named))


def only_for(kind, text, fault):
    """Lets calls of that kind pass until one has the text in its path or its body."""

    def selective(handler, answer):
        if text.encode() in handler.path.encode() + handler.body:
            return fault(handler, answer)
        handler.server.project.faults[kind].insert(0, selective)
        return handler.send(answer())

    return selective


def login_page():
    return reply(
        "<html><body><form>Sign in to use this network<br></form></body></html>", Content_Type="text/html"
    )


def redirect(status=302):
    """To the same address, which is a loop if it goes on."""
    return lambda handler, _: handler.send(Reply(b"moved", status, {"Location": handler.path}))


def cut(keep=0.5, honest=True):
    """Serves the request and sends a part of the reply. Unless `honest`, HTTP does not show that."""

    def fault(handler, answer):
        whole = answer()
        handler.begin(whole, len(whole.body) if honest else None)
        handler.wfile.write(whole.body[: int(len(whole.body) * keep)])
        handler.close_connection = True

    return fault


def stall(reached=None, keep=0.5):
    """Like cut, but the connection stays open and silent. It sets the event `reached`."""

    def fault(handler, answer):
        cut(keep)(handler, answer)
        if reached:
            reached.set()
        handler.server.project.closing.wait()

    return fault


def endless(piece=b"<message>more</message>\n" * 4096, pause_s=0):
    def fault(handler, _):
        handler.begin(Reply(b""), None)
        handler.wfile.write(b"<scheduler_reply>\n")
        while not handler.server.project.closing.wait(pause_s):
            handler.wfile.write(piece)

    return fault


def trickle():
    """Too fast to count as a stall, and without end."""
    return endless(b" " * 100, 0.1)


def ignore_range():
    def fault(handler, answer):
        handler.headers = {}
        handler.send(answer())

    return fault


def bomb(megabytes=64):
    return gzip.compress(bytes(1 << 20)) * megabytes


def encoded_bomb():
    return reply(gzip.compress(bytes(32 << 20), 1), Content_Encoding="gzip")


def keep_part_of_upload(size):
    """The connection is lost, and the server is left with the start of the file."""

    def fault(handler, answer):
        head, mark, data = handler.body.partition(b"<data>\n")
        handler.body = head + mark + data[:size]
        answer()
        handler.close_connection = True

    return fault
