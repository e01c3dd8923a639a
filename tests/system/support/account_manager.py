"""An account manager on loopback, which answers as BAM! does or, if `dynamic`, as Science United does.

    manager.accounts = [manager.account(project, resource_share=50)]
    manager.misbehave("manager", faults.cut())

Afterwards `requests` has the parsed requests.
"""

from urllib.parse import urlsplit
from xml.etree import ElementTree

from loopback import KEY, PASSWORD, Project, Reply, md5, tags
from signing import Key

NAME = "Ada@example.org"
HASH = md5((PASSWORD.strip() + NAME.lower()).encode())
AUTHENTICATOR = "fedcba9876543210fedcba9876543210"


class Manager(Project):
    password = PASSWORD.strip()  # GUI RPC drops the spaces around one

    def __init__(self, dynamic=False):
        super().__init__("Loopback manager")
        self.dynamic = dynamic
        self.key = Key(2)
        self.accounts = []

    def account(self, project, **orders):
        signed = {
            "url": project.url,
            "url_signature": self.key.sign(project.url.encode()),
            "authenticator": KEY,
        }
        return tags(account="\n" + tags(**(signed | orders)))

    def join(self, pulsard, password=password, check=True):
        return pulsard.command("manager", self.url, "--name", NAME, stdin=f"{password}\n", check=check)

    def serve(self, handler):
        if urlsplit(handler.path).path != "/home/rpc.php":
            handler.send(Reply(b"no such page", 404))
            return
        with self.lock:
            request = ElementTree.fromstring(handler.body)
            reply = Reply(tags(acct_mgr_reply="\n" + self.answer(request)).encode())
            fault = self.faults["manager"].pop(0) if self.faults.get("manager") else None
            self.requests.append(request)
        if fault:
            fault(handler, lambda: reply)
        else:
            handler.send(reply)

    def answer(self, request):
        known = (request.findtext("name"), request.findtext("password_hash")) == (NAME, HASH)
        if not known and request.findtext("authenticator") != AUTHENTICATOR:
            return tags(error_num=-206, error_msg="bad password")
        text = tags(name=self.name, signing_key=self.key.public(), user_name="Ada")
        if self.dynamic:
            if not (request.findtext("net_stats/bwup") and request.findtext("net_stats/bwdown")):
                return tags(error_num=-1, error_msg="host update failed")
            text += tags(authenticator=AUTHENTICATOR, dynamic=True, opaque="<host_id>17</host_id>")
            text += tags(user_keywords="\n" + tags(yes=1, no=9))
        return text + self.extra + "".join(self.accounts)
