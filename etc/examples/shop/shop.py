"""The shop: a WSGI application that takes orders, and a Celery task that ships them.

Neither ever reconnects to the database. When it goes away, the tree restarts those that depend on it.
"""

import functools
import json
import os
import time
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import celery
import psycopg2

RELEASE = 1
PACKING_SECONDS = 0.2

app = celery.Celery(broker=f"redis+socket://{os.getcwd()}/redis.sock")


@functools.cache
def database() -> Any:
    """It connects at its first use, so that no two of Celery's processes share a connection."""
    return psycopg2.connect("")


def ship(order: int) -> None:
    with database() as connection, connection.cursor() as sql:
        sql.execute("UPDATE orders SET shipped_by = %s WHERE id = %s", [os.environ["SUPD_NAME"], order])
        time.sleep(PACKING_SECONDS)


ship_later = app.task(ship).delay


def application(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    with database() as connection, connection.cursor() as sql:
        if request["REQUEST_METHOD"] == "POST":
            item = request["wsgi.input"].read(200).decode(errors="replace")
            sql.execute("INSERT INTO orders (item) VALUES (%s) RETURNING id", [item])
            connection.commit()
            ship_later(sql.fetchone()[0])
        sql.execute("SELECT count(*), count(shipped_by) FROM orders")
        orders, shipped = sql.fetchone()
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({"release": RELEASE, "orders": orders, "shipped": shipped}).encode(), b"\n"]
