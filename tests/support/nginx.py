"""A real nginx with the shipped config, moved to free ports."""

import socket
import subprocess
from pathlib import Path

from support.processes import ROOT, Process, free_port, until


def certificate(folder: Path):
    options = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    extensions = ["subjectAltName=IP:127.0.0.1", "basicConstraints=CA:FALSE"]
    argv = ["openssl", *options.split(), *(f for e in extensions for f in ("-addext", e))]
    subprocess.run(argv, cwd=folder, check=True, capture_output=True)


class Nginx(Process):
    """Serves TLS on `url`, and the same without it on `plain_port`."""

    def __init__(self, ports: list[int], edits: dict | None = None):
        super().__init__([])
        tls_port, self.plain_port = free_port(), free_port()
        self.url = f"https://127.0.0.1:{tls_port}"
        certificate(self.home)
        listen = f"listen 127.0.0.1:{tls_port} ssl; listen 127.0.0.1:{self.plain_port};"
        moves = {f":788{n + 1} ": f":{ports[n % len(ports)]} " for n in range(3)}
        moves |= {"listen 443 ssl;": listen, "/etc/stillhere": str(self.home)}
        site = (ROOT / "deploy/nginx.conf").read_text()
        for old, new in (moves | (edits or {})).items():
            assert old in site
            site = site.replace(old, new)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = " ".join(f"{kind}_temp_path tmp;" for kind in kinds)
        (self.home / "nginx.conf").write_text(
            "user root; daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {folders}\n{site}}}"
        )
        self.argv = ["nginx", "-e", "stderr", "-p", self.home, "-c", "nginx.conf"]

    def start(self):
        super().start()
        until(lambda: not socket.create_connection(("127.0.0.1", self.plain_port)).close())
        return self
