"""The bearer token, as it is given or from a file that may be replaced."""

import os
import re
from pathlib import Path

Token = str | Path


def find_token(given: str | None) -> Token | None:
    if given is not None:
        return _checked(given) if given else None
    if text := os.environ.get("CHARMLINE_TOKEN"):
        return _checked(text)
    if path := os.environ.get("CHARMLINE_TOKEN_FILE"):
        read_token(Path(path))
        return Path(path).absolute()
    return None


def read_token(token: Token) -> str:
    if isinstance(token, str):
        return token
    if text := token.read_text(encoding="utf-8-sig").strip():
        return _checked(text)
    raise ValueError(f"{token} is empty; put the token in it, or unset CHARMLINE_TOKEN_FILE")


def _checked(token: str) -> str:
    if not re.fullmatch(r"[!-~]+", token):
        raise ValueError("the token must be printable ASCII, with no space or line ending")
    return token
