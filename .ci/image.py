"""Carries out the Dockerfiles' own instructions in a scratch folder, with no container engine.

This machine's Python stands in for the base image, and each /opt is under the scratch folder. As
root, the command runs as the image's user, who may read anything but write only what it owns.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
IS_ROOT = os.geteuid() == 0


class Image:
    def __init__(self, scratch):
        self.scratch, self.root = scratch, scratch / "root"
        (base := scratch / "bin").mkdir()
        (base / "python").symlink_to(os.path.realpath(sys.executable))
        self.env = {"PATH": f"{base}:/usr/bin:/bin:/usr/sbin"}
        self.keys = {"USER": "0"}

    def here(self, text):
        return re.sub(r"(?<![\w/])/opt/", f"{self.root}/opt/", text)

    def build(self, file):
        """A stage starts from what was there before this file, as it would from its base."""
        base = self.scratch / f"base-of-{file.parent.name}"
        self.root.mkdir(exist_ok=True)
        self.root.rename(base)
        arguments, stage, start = {}, None, (dict(self.env), dict(self.keys))
        for line in file.read_text().replace("\\\n", " ").splitlines():
            if not line or line.startswith("#"):
                continue
            word, _, rest = line.partition(" ")
            if word == "FROM":
                if stage:
                    self.root.rename(self.scratch / f"{file.parent.name}-{stage}")
                subprocess.run(["cp", "-al", base, self.root], check=True)
                stage, (self.env, self.keys) = rest.split()[-1], map(dict, start)
            elif word == "ARG":
                arguments.update([rest.split("=", 1)])
            elif word == "ENV":
                pairs = shlex.split(self.here(rest).replace("$PATH", self.env["PATH"]))
                self.env.update(it.split("=", 1) for it in pairs)
            elif word == "COPY":
                self.copy(file, rest.split())
            elif word == "RUN":
                script = self.here(rest if IS_ROOT else re.sub(r"-[og] \d+", "", rest))
                # The machine's settings for pip stand in for the build's access to an index.
                index = {k: v for k, v in os.environ.items() if re.match("PIP_|.*(CERT|_CA_)", k)}
                env = index | self.env | arguments | {"HOME": os.environ["HOME"]}
                subprocess.run(["sh", "-ec", script], env=env, check=True)
            else:
                self.keys[word] = self.here(rest)

    def copy(self, file, words):
        origin = file.parent
        if words[0].startswith("--from="):
            origin = self.scratch / f"{file.parent.name}-{words.pop(0).partition('=')[2]}"
        target = Path(self.here(words.pop()))
        target.mkdir(parents=True, exist_ok=True)
        for source in (origin / it.lstrip("/") for it in words):
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy(source, target)

    def start(self, *words, **more):
        user, group = self.keys["USER"].split(":")
        assert user != "0"
        reads = "+dac_read_search"
        drop = ["setpriv", "--reuid", user, "--regid", group, "--clear-groups"]
        drop += ["--inh-caps", reads, "--ambient-caps", reads]
        command = [*json.loads(self.keys["ENTRYPOINT"]), *(words or json.loads(self.keys["CMD"]))]
        return subprocess.Popen(
            [*drop, *command] if IS_ROOT else command,
            cwd=self.keys["WORKDIR"],
            env=self.env,
            text=True,
            **more,
        )


def main(scratch):
    scratch.chmod(0o755)
    image = Image(scratch)
    image.build(CHECKOUT / "Dockerfile")
    image.build(CHECKOUT / "deploy/derived/Dockerfile")
    project = Path(image.keys["WORKDIR"])

    assert image.start("generate", "plans/accounts.yaml", "--quiet").wait() == 0
    lines = (project / "out/accounts.json").read_text().splitlines()
    assert len(lines) == 1000 and lines[0].startswith('TEST|{"id":"ACC')

    image.env |= {"ROWLIFT_HOST": "127.0.0.1", "ROWLIFT_PORT": "0"}
    with image.start(stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().split()[-1]
            env = image.env | {"ROWLIFT_PORT": url.rpartition(":")[2]}
            check = image.keys["HEALTHCHECK"].removeprefix("CMD ")
            subprocess.run(["sh", "-c", check], env=env, check=True)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert direct.open(f"{url}/sample/steps/accounts").read().startswith(b"TEST|")
        finally:
            server.terminate()
    assert server.returncode == 0
    print("the image's steps work")


with tempfile.TemporaryDirectory() as folder:
    main(Path(folder))
