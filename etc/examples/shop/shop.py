"""The shop: a WSGI application that takes orders and, run as a script, a job worker that ships them.

Neither ever reconnects. When a server goes away, the tree restarts those that depend on it.
"""

import json
import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

import psycopg2
import redis

database = psycopg2.connect("")
database.autocommit = True
sql = database.cursor()
queue = redis.Redis(unix_socket_path="redis.sock")


def application(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    if request["REQUEST_METHOD"] == "POST":
        item = request["wsgi.input"].read(200).decode(errors="replace")
        sql.execute("INSERT INTO orders (item) VALUES (%s) RETURNING id", [item])
        queue.rpush("orders", sql.fetchone()[0])
    sql.execute("SELECT count(*), count(shipped_by) FROM orders")
    orders, shipped = sql.fetchone()
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({"orders": orders, "shipped": shipped}).encode(), b"\n"]


def ship_orders() -> None:
    print("waiting for orders")
    while True:
        order = int(queue.blpop(["orders"])[1])
        sql.execute("UPDATE orders SET shipped_by = %s WHERE id = %s", [os.environ["SUPD_NAME"], order])
        print(f"shipped order {order}")


if __name__ == "__main__":
    ship_orders()
