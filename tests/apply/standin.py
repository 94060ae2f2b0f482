"""ClickHouse's HTTP interface on loopback, answered by chdb. It can lose an answer on purpose."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

from tests.engines import Database


class StandIn(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.path = str(folder / "server")
        self.sessions = {None: chdb.connect(self.path)}
        self.requests = []  # (SQL, URL parameters)
        # The next statement that starts so gets no answer, before or after it has run.
        self.drop_before = self.drop_after = None
        # Statements that start so are given to a function, which returns the status and the body.
        self.intercept = {}
        # What one embedded engine lacks, to the table that stands for it.
        self.system_tables = {}
        place = {"host": "127.0.0.1", "http_port": self.server_port, "compression": False}
        self.database = Database({"type": "clickhouse", **place}, folder)

    def sent(self, start):
        return [parameters for sql, parameters in self.requests if sql.startswith(start)]

    def answer(self, sql, parameters):
        session = parameters.get("session_id") or threading.get_ident()
        for absent, table in self.system_tables.items():
            sql = sql.replace(absent, table)
        if session not in self.sessions:
            self.sessions[session] = chdb.connect(self.path)
        if database := parameters.get("database"):
            self.sessions[session].query(f"USE `{database}`")
        return self.sessions[session].query(sql, "TabSeparated").bytes()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, parameters = self.server, dict(parse_qsl(urlsplit(self.path).query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        sql = parameters.get("query", "") + body.decode()
        server.requests.append((sql, parameters))
        if self._drops("drop_before", sql):
            return
        handler = next((f for start, f in server.intercept.items() if sql.startswith(start)), None)
        try:
            if handler:
                status, answer = handler(sql, parameters)
            else:
                status, answer = 200, server.answer(sql, parameters)
        except RuntimeError as error:
            status, answer = 500, str(error).encode()
        if not self._drops("drop_after", sql):
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    do_GET = do_POST

    def _drops(self, when, sql):
        start = getattr(self.server, when)
        if start and sql.startswith(start):
            setattr(self.server, when, None)
            return True
        return False

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    with StandIn(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            for session in server.sessions.values():
                session.close()
