"""Run as a script in a network namespace: starts Orthanc, sends it files by C-STORE, and prints what it stored.

Debian 12's Orthanc cannot be bound to one address, so it is given a network that has only loopback.
"""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ip, orthanc, storescu, storage_directory, *files = sys.argv[1:]
subprocess.run([ip, "link", "set", "lo", "up"], check=True)
links = json.loads(subprocess.check_output([ip, "-json", "link", "show", "up"]))
assert [link["ifname"] for link in links] == ["lo"], "this must run in a network namespace of its own"


def fetch_json(path):
    return json.load(build_opener(ProxyHandler({})).open(f"http://127.0.0.1:8042{path}"))


config = Path(storage_directory, "orthanc.json")
config.write_text(
    json.dumps(
        {"StorageDirectory": storage_directory, "IndexDirectory": storage_directory, "DefaultEncoding": "Latin1"}
    )
)
with subprocess.Popen([orthanc, config], stdout=sys.stderr) as server:
    try:
        for port in (4242, 8042):
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None, "Orthanc stopped"
                time.sleep(0.1)
        subprocess.run([storescu, "--required", "127.0.0.1", "4242", *files], check=True, stdout=sys.stderr)
        print(
            json.dumps(
                {level: fetch_json(f"/{level}?expand") for level in ("patients", "studies", "series", "instances")}
            )
        )
    finally:
        server.terminate()
