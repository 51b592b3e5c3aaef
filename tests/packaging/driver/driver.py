"""Calls the Python client for a test. It reads [FUNCTION, ARGUMENT...] on each line, and prints what that
returns or raises. driver.cpp does the same with the C++ client."""

import functools
import itertools
import json
import select
import sys

from supd_client import Client, Error, Messages, notify, socket_of

messages = functools.cache(Messages)


def connect(socket):
    client = Client(socket)
    functions.update(
        call=client.call,
        send=client.send,
        receive=client.receive,
        cancel=client.cancel,
        stream=lambda command, fields, count: list(itertools.islice(client.stream(command, fields), count)),
        is_readable=lambda timeout: bool(select.select([client], [], [], timeout)[0]),
    )


functions = {
    "connect": connect,
    "socket_of": socket_of,
    "notify": notify,
    "messages": lambda timeout: messages().receive(timeout),
}
for line in sys.stdin:
    function, *arguments = json.loads(line)
    try:
        answer = {"value": functions[function](*arguments)}
    except Error as error:
        answer = {"code": error.code, "message": str(error)}
    print(json.dumps(answer), flush=True)
