"""The README's programs. Run this file to print the first."""

import re
from pathlib import Path

README = Path(__file__).parents[1] / "README.md"
PROGRAMS = re.findall(r"^```python\n(.*?)^```", README.read_text(), re.DOTALL | re.MULTILINE)

if __name__ == "__main__":
    print(PROGRAMS[0])
