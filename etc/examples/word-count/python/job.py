"""Counts the words of a file. It takes no care: a file that is too large for its memory ends it."""

import os
import sys
from pathlib import Path

words = Path(sys.argv[1]).read_bytes().split()
Path(os.environ["RESULT_FILE"]).write_text(f"{len(words)} words")
