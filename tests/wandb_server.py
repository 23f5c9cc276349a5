"""A small W&B server on loopback, which keeps what it is sent and can be made to fail."""

import gzip
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENTITY = {"id": "entity", "name": "tester"}
VIEWER = {
    **dict.fromkeys(("id", "entity", "username", "name"), "tester"),
    **{"email": "tester@example.invalid", "admin": False, "deletedAt": None, "flags": "{}"},
    **{key: {"edges": []} for key in ("teams", "apiKeys")},
}


class Refusal(Exception):
    """An HTTP status and a message."""


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.views, self.deleted, self.received, self.fault = {}, {}, set(), [], None
        self.lag = 0
        """The seconds before a new run is listed. It can be fetched by its id at once."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, address):
        """A client that gives up closes its connection."""

    def delete(self, name):
        self.deleted.add(name)
        del self.runs[name]

    def holds(self, name, given):
        """Whether a run is in the entity and project that a request names."""
        run = self.runs.get(name)
        return run and (run["entity"], run["project"]) == (given.get("entity") or "tester", given["project"])

    def node(self, name):
        run = self.runs[name]
        fields = {key: run.get(key) for key in ("displayName", "groupName", "jobType")}
        return fields | {
            **{"id": f"id-{name}", "name": name, "state": "finished", "tags": run.get("tags", []), "sweepName": None},
            **{"config": run.get("config", "{}"), "summaryMetrics": json.dumps(run["summary"]), "systemMetrics": "{}"},
            **{"historyLineCount": len(run["history"]), "eventsLineCount": 0, "logLineCount": 0, "eventsTail": "[]"},
            **{"historyTail": json.dumps([json.dumps(row) for row in run["history"][-1:]]), "wandbConfig": '{"t": 1}'},
            **{
                "project": {"id": "project", "name": run["project"], "entity": ENTITY | {"name": run["entity"]}},
                "projectId": "1",
                "user": VIEWER,
            },
            **{"group": run.get("groupName"), "description": None, "notes": None},
        }

    def upsert_run(self, given):
        name = given.get("name") or given["id"].removeprefix("id-")
        if self.fault == "forbidden" or name in self.deleted:
            raise Refusal(403 if self.fault else 409, "permission denied" if self.fault else "this run was deleted")
        is_new = name not in self.runs
        new = {"history": [], "summary": {}, "entity": "tester", "created": time.monotonic()}
        self.runs.setdefault(name, new).update({key: value for key, value in given.items() if value})
        return {"bucket": self.node(name), "inserted": is_new, "serverSettings": {"serverMessages": []}}

    def graphql(self, query, given):
        operation, upload = re.search(r"(?:query|mutation)\s+(\w+)", query)[1], {"uploadUrl": f"{self.url}/upload"}
        match operation:
            case "UpsertBucket":
                return {"upsertBucket": self.upsert_run(given)}
            case "RunResumeStatus":
                bucket = self.node(given["name"]) if self.holds(given["name"], given) else None
                return {"model": {"id": "project", "name": "project", "entity": ENTITY, "bucket": bucket}}
            case "Run":
                return {"project": {"run": self.node(given["name"]) if self.holds(given["name"], given) else None}}
            case "Runs":
                wanted = [name for name in json.loads(given["filters"])["name"]["$in"] if self.holds(name, given)]
                listed = [name for name in wanted if time.monotonic() >= self.runs[name]["created"] + self.lag]
                edges = [{"node": self.node(name)} for name in listed]
                page = {"edges": edges, "pageInfo": {"endCursor": None, "hasNextPage": False}}
                return {"project": {"runCount": len(edges), "readOnly": False, "runs": page}}
            case "CreateRunFiles":
                files = [{"name": name} | upload for name in given["files"]]
                return {"createRunFiles": {"runID": "run", "uploadHeaders": [], "files": files}}
        if "upsertView" in query:
            view = self.views[given["name"]] = given | {"id": given["name"], "updatedAt": "2027-01-01T00:00:00"}
            return {"upsertView": {"view": view, "inserted": True}}
        if "allViews" in query:
            return {"project": {"allViews": {"edges": [{"node": view} for view in self.views.values()]}}}
        return {"viewer": VIEWER, "serverInfo": {"features": [], "cliVersionInfo": {"max_cli_version": "99.0.0"}}}

    def stream(self, run, files):
        if self.fault == "unauthorised uploads":
            raise Refusal(401, "not logged in")
        if rows := files.get("wandb-history.jsonl"):
            run["history"][rows["offset"] :] = map(json.loads, rows["content"])
        if summary := files.get("wandb-summary.json"):
            run["summary"] = json.loads(summary["content"][-1])
        return {"exitcode": None, "limits": {}}

    def answer(self, path, body):
        self.received.append(body)
        if self.fault == "down" or (self.fault == "down for uploads" and path != "/graphql"):
            raise Refusal(503, "unavailable")
        if path == "/graphql":
            request = json.loads(body)
            return {"data": self.graphql(request["query"], request.get("variables") or {})}
        if path.endswith("/file_stream"):
            return self.stream(self.runs[path.split("/")[-2]], json.loads(body).get("files", {}))
        return {}


class Handler(BaseHTTPRequestHandler):
    def body(self):
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        return b"".join(chunks)

    def do_POST(self):
        body = self.body()
        try:
            status, reply = (
                200,
                self.server.answer(self.path, gzip.decompress(body) if body[:2] == b"\37\213" else body),
            )
        except Refusal as refusal:
            status, reply = refusal.args[0], {"errors": [{"message": refusal.args[1]}]}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_PUT = do_POST

    def log_message(self, *_):
        pass
