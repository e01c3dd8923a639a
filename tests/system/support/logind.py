"""A bus of the test's own, with a logind that has one session."""

import subprocess
import threading

from jeepney import HeaderFields, MessageType, message_bus, new_method_return
from jeepney.io.blocking import open_dbus_connection

CONFIG = """<busconfig><listen>{address}</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""
SIGNATURES = {str: "s", bool: "b", int: "t"}


class Logind:
    """`session` holds the session's properties, and may be changed at any time."""

    def __init__(self, folder):
        self.session = {"Id": "2", "Class": "user", "Type": "x11", "Desktop": "XFCE", "Active": True}
        self.session |= {"IdleHint": False, "IdleSinceHint": 0, "LockedHint": False}
        address = f"unix:path={folder}/bus"
        (folder / "bus.conf").write_text(CONFIG.format(address=address))
        command = ["dbus-daemon", f"--config-file={folder}/bus.conf", "--nofork", "--print-address"]
        self.bus = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.bus.stdout.readline()
        self.link = open_dbus_connection(address)
        self.link.send_and_get_reply(message_bus.RequestName("org.freedesktop.login1"))
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.bus.terminate()
        self.bus.communicate()
        self.thread.join()
        self.link.close()

    def answer(self, call):
        if call.header.fields[HeaderFields.member] == "ListSessions":
            sessions = [("2", 1000, "user", "seat0", "/org/freedesktop/login1/session/_32")]
            return new_method_return(call, "a(susso)", (sessions,))
        properties = {name: (SIGNATURES[type(value)], value) for name, value in self.session.items()}
        return new_method_return(call, "a{sv}", (properties,))

    def serve(self):
        try:
            while True:
                message = self.link.receive()
                if message.header.message_type == MessageType.method_call:
                    self.link.send(self.answer(message))
        except ConnectionError:
            pass
