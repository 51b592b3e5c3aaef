"""An event listener for supervisord's protocol: listener.py FILE [ANSWER...].

It notes each event in FILE, as a line of JSON. The n-th line's event gets the n-th ANSWER, and later ones OK.
An ANSWER is OK, FAIL, "die" to exit with no answer, "leave" to exit after an OK, or "hold" to wait until
there is a file "go".
"""

import json
import os
import sys
import time

path, *answers = sys.argv[1:]
while True:
    print("READY", flush=True)
    header = dict(word.split(":", 1) for word in sys.stdin.readline().split())
    payload = sys.stdin.read(int(header["len"]))
    with open(path, "a+") as notes:
        notes.seek(0)
        answer = [*answers[len(notes.readlines()) :], "OK"][0]
        print(json.dumps({**header, "payload": payload, "listener": os.getpid()}), file=notes)
    while answer == "hold" and not os.path.exists("go"):
        time.sleep(0.01)
    if answer == "die":
        sys.exit(1)
    print("RESULT 4\nFAIL" if answer == "FAIL" else "RESULT 2\nOK", end="", flush=True)
    if answer == "leave":
        sys.exit(1)
