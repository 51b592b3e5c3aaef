import os
from http.client import HTTPConnection


def test_the_stack_greets() -> None:
    web = HTTPConnection("127.0.0.1", int(os.environ["PORT"]))
    web.request("GET", "/Ada")
    assert web.getresponse().read() == b"Hello, Ada!\n"
