"""A WSGI app for gunicorn. It answers with $VERSION, and misbehaves on request."""
import os
import subprocess
import time

VERSION = os.environ.get("VERSION", "1")
if VERSION == "broken":
    raise RuntimeError("this version can't start")

leaked = []


def work_while_held():
    with open("events", "a") as events:
        events.write("working\n")
    while os.path.exists("hold"):
        time.sleep(0.02)


def app(environ, start_response):
    path, body = environ["PATH_INFO"], VERSION.encode()
    if path.startswith("/slow"):
        work_while_held()
    if path.endswith("/greeting"):
        body = subprocess.check_output([os.environ["PSQL"], "-Atc", "SELECT text FROM greetings"])
    if path == "/leak":
        leaked.append(b"x" * (100 << 20))
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
