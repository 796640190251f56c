"""Runs the tutorial's own code blocks in order, and checks the output that the page shows.

The controller is a sandbox, or the current one of the client store in CHARMLINE_LIVE_JUJU_DATA.
"""

import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs/tutorial.md"
LIVE_JUJU_DATA = os.environ.get("CHARMLINE_LIVE_JUJU_DATA")

# The instance gets a name of its own, because a real controller may have a model named `shop`.
INSTANCE = r"(?<!examples/)\bshop\b"

# What differs between runs, and the form in which the page and the output are compared.
VARYING = {
    r"\d\d:\d\d:\d\dZ": "TIME",
    r"\bledger/\d+": "ledger/N",
    r"127\.0\.0\.1:\d+": "ADDRESS",
    r"[\w.@+-]+/(?=charmline-tutorial-)": "OWNER/",
}


def blocks(page):
    """Each code block's language and text."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def commands(block):
    """Each command of a console block, and the output shown under it."""
    return [step.split("\n", 1) for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]


def normalised(text):
    for pattern, placeholder in VARYING.items():
        text = re.sub(pattern, placeholder, text)
    return text


def matches(shown, printed):
    """Whether the output is what the page shows, where a line of `...` stands for any lines."""
    lines = normalised(shown).splitlines(keepends=True)
    pattern = "".join(r"(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, normalised(printed)) is not None


class Terminal:
    """A reader's shell, whose home and working folder are temporary."""

    def __init__(self, home):
        self.home = home
        shutil.copytree(ROOT / "examples", home / "examples")
        programs = home / "bin"
        programs.mkdir()
        (programs / "charmline").symlink_to(Path(os.environ["CHARMLINE_BIN"]).resolve())
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CHARMLINE_")}
        self.environment = inherited | {
            "HOME": str(home),
            "XDG_STATE_HOME": str(home / "state"),
            "PATH": f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "clients/python/src"),
        }

    @contextmanager
    def start(self, command, **options):
        """Keeps a command running until the block ends."""
        with subprocess.Popen(
            ["bash", "-c", f"exec {command}"],
            cwd=self.home,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            **options,
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    def run(self, command):
        """A command's exit status, and its two streams as a terminal would mix them."""
        with self.start(command, stderr=subprocess.STDOUT) as process:
            printed = process.communicate()[0]
        print(f"$ {command}\n{printed}")
        return process.returncode, printed


@pytest.fixture
def terminal(tmp_path):
    """A terminal in which `juju` is logged in to a controller."""
    terminal = Terminal(tmp_path)
    juju_data = tmp_path / ".local/share/juju"
    juju_data.parent.mkdir(parents=True)
    if LIVE_JUJU_DATA:
        juju_data.symlink_to(Path(LIVE_JUJU_DATA).resolve())
        yield terminal
    else:
        with terminal.start("charmline sandbox --juju-data ~/.local/share/juju") as sandbox:
            assert sandbox.stdout.readline().startswith("The sandbox listens on ")
            yield terminal


def remove_if_left(terminal, instance):
    if instance in terminal.run("charmline list")[1]:
        status, printed = terminal.run(f"charmline uninstall {instance} --force --timeout 5m")
        assert status == 0, f"the model {instance} is left on the controller:\n{printed}"


@pytest.mark.timeout(1800 if LIVE_JUJU_DATA else 300)
def test_the_tutorial_does_what_it_shows(terminal):
    instance = f"charmline-tutorial-{secrets.token_hex(3)}"
    serving = False
    with ExitStack() as cleanup:
        for language, block in blocks(PAGE.read_text()):
            # The demo comes before the server, and chooses its own name.
            text = re.sub(INSTANCE, instance, block) if serving else block
            if language == "python":
                (terminal.home / "backup.py").write_text(text)
                continue
            assert language == "console", f"this block would not be run:\n{block}"
            assert text.startswith("$ "), f"this block starts with no command:\n{block}"

            for command, shown in commands(text):
                if command.startswith("charmline serve "):
                    server = terminal.start(f"{command} --listen 127.0.0.1:0")
                    printed = cleanup.enter_context(server).stdout.readline()
                    assert matches(shown, printed), f"the server printed {printed!r}"
                    terminal.environment["CHARMLINE_SERVER"] = printed.split()[-1]
                    cleanup.callback(remove_if_left, terminal, instance)
                    serving = True
                    continue
                assert serving or command == "charmline demo", "no server of the test's is running"
                status, printed = terminal.run(command)
                assert matches(shown, printed), f"`{command}` does not print:\n{shown}"
                assert status == (1 if re.search(r"^error: ", shown, re.MULTILINE) else 0), command

        assert serving
        assert instance not in terminal.run("charmline list")[1]


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("first\nlast\n", True),
        ("first\nbetween\nlast\n", True),
        ("last\nfirst\n", False),
        ("first\nnot last\n", False),
        ("first\nlast\nmore\n", False),
    ],
)
def test_only_marked_gaps_may_differ(printed, expected):
    assert matches("first\n...\nlast\n", printed) is expected
