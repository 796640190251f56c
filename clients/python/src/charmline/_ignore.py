"""What is left out of a packed folder.

A charm's `.jujuignore` is read by Juju's rules, which unlike Git's have braces, and anchor a
pattern only if it starts with a slash.
"""

import re
from dataclasses import dataclass
from pathlib import Path

_FILE = ".jujuignore"
# What tools keep beside code.
_ALWAYS = (".git", ".hg", ".svn", ".bzr", ".tox", ".venv", "__pycache__")
# Juju's defaults also name `/revision` and `/version`, but it then writes both files back.
_IN_A_CHARM = ("/build/", _FILE)
_TOKEN = re.compile(r"/\*\*/|\*\*|\[[^\]]+\]|\\.|.", re.DOTALL)
_WILDCARDS = {"/**/": "/(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class _Rule:
    pattern: re.Pattern[str]
    keeps: bool
    is_for_folders: bool


@dataclass(frozen=True)
class Rules:
    rules: tuple[_Rule, ...]
    root: Path
    is_charm: bool

    @classmethod
    def outside_charms(cls, root: Path) -> "Rules":
        return cls(tuple(map(_rule, _ALWAYS)), root, is_charm=False)

    def within(self, folder: Path) -> "Rules":
        """The rules of the charm in `folder`, or these if it is no charm or lies within one."""
        if self.is_charm or not (folder / "metadata.yaml").exists():
            return self
        rules = [*self.rules, *map(_rule, _IN_A_CHARM)]
        for number, line in enumerate(map(str.lstrip, _lines(folder / _FILE)), 1):
            if line and not line.startswith("#"):
                try:
                    rules.append(_rule(line))
                except re.error:
                    problem = "the pattern cannot be read; check its brackets and braces"
                    raise ValueError(f"{folder / _FILE}, line {number}: {problem}") from None
        return Rules(tuple(rules), folder, is_charm=True)

    def leave_out(self, path: Path, is_folder: bool) -> bool:
        """The last rule that matches decides."""
        name = "/" + path.relative_to(self.root).as_posix()
        for rule in reversed(self.rules):
            if (is_folder or not rule.is_for_folders) and rule.pattern.fullmatch(name):
                return not rule.keeps
        return False


def _lines(path: Path) -> list[str]:
    text = path.read_text("utf-8-sig", errors="replace") if path.exists() else ""
    if "\0" in text or "\ufffd" in text:
        raise ValueError(f"{path} is not UTF-8; save it as that")
    return text.split("\n")


def _rule(line: str) -> _Rule:
    written = re.sub(r"(?<!\\) +$", "", line.removeprefix("!"))
    glob = written.removesuffix("/").removeprefix("**/")
    expression = _expression(glob if glob.startswith("/") else f"**/{glob}")
    return _Rule(re.compile(expression, re.DOTALL), line.startswith("!"), written.endswith("/"))


def _expression(glob: str) -> str:
    """The regular expression for a glob."""
    expression, braces = "", 0
    for token in _TOKEN.findall(glob):
        if token == "{":
            expression, braces = expression + "(?:", braces + 1
        elif token == "}" and braces:
            expression, braces = expression + ")", braces - 1
        elif token == "," and braces:
            expression += "|"
        elif token == "[":
            raise re.error("a bracket is not closed")
        elif token.startswith("["):
            members = re.escape(token[1:-1].removeprefix("!")).replace(r"\-", "-")
            expression += f"[^{members}]" if token.startswith("[!") else f"[{members}]"
        else:
            expression += _WILDCARDS.get(token) or re.escape(token.removeprefix("\\"))
    return expression
