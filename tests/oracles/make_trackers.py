"""Records what the official clients of Weights & Biases and Comet send to a stand-in on loopback.

Needs tracker-requirements.txt. Each request is kept as its path, its authorization and the types of
its body, which is what the tests hold Stretto's requests against.
"""

import gzip
import json
import os
import re
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path
from typing import Any

GOLDEN = Path(__file__).resolve().parents[1] / "golden" / "trackers.json"
RUN_ID = "0123456789abcdef0123456789abcdef"
KEY = "k" * 40

Json = dict[str, Any]
requests: list[Json] = []
history: list[str] = []


def types_of(value: object, path: str = "") -> set[str]:
    """One entry for each leaf, such as "/values/0/step: number". A list's items all count as 0."""
    if isinstance(value, dict):
        return {entry for key, item in value.items() for entry in types_of(item, f"{path}/{key}")}
    if isinstance(value, list):
        return {entry for item in value for entry in types_of(item, f"{path}/0")}
    kinds = {bool: "boolean", int: "number", float: "number", str: "string"}
    return {f"{path}: {kinds.get(type(value), 'null')}"}


def graphql_reply(operation: str) -> Json:
    project = {"id": "p", "name": "proj", "entity": {"id": "e", "name": "team"}}
    bucket = {"id": "b", "name": RUN_ID, "config": "{}", "historyLineCount": len(history)}
    if operation == "UpsertBucket":
        return {"upsertBucket": {"bucket": {**bucket, "project": project}, "inserted": True}}
    if operation == "RunResumeStatus":
        tails = {"historyTail": json.dumps(history[-1:]), "eventsTail": "[]"}
        more = {
            "summaryMetrics": "{}",
            "wandbConfig": '{"t": 1}',
            "logLineCount": 0,
            "eventsLineCount": 0,
        }
        return {"model": {**project, "bucket": {**bucket, **tails, **more} if history else None}}
    if operation == "CreateRunFiles":
        return {"createRunFiles": {"runID": RUN_ID, "uploadHeaders": [], "files": []}}
    return {"viewer": {"id": "u", "entity": "team", "flags": "{}"}, "serverInfo": {"features": []}}


COMET_REPLY = {
    "runId": "run",
    "project_id": "project",
    "ws_url": "",
    "isGithub": False,
    "focusUrl": "",
    "lastOffset": 0,
    "is_alive_beat_duration_millis": 10000,
    "gpu_monitor_interval_millis": 60000,
    "cpu_monitor_interval_millis": 60000,
    "version": "4.0.0",
    "name": "Python-Backend",
    "toggles": {},
}


class StandIn(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass

    def answer(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_packed = self.headers.get("Content-Encoding") == "gzip"
        body = json.loads(gzip.decompress(raw) if is_packed else raw or "{}")
        operation = body.get("operationName", "")
        rows = body.get("files", {}).get("wandb-history.jsonl", {})
        history.extend(rows.get("content", []))
        requests.append(
            {
                "path": f"{self.command} {self.path.split('?')[0]} {operation}".strip(),
                "authorization": self.headers.get("Authorization", ""),
                "types": types_of(body),
                "words": set(re.findall(r"\w+: ?[\[$]?\w+!?|\w+", body.get("query", ""))),
            }
        )
        is_graphql = self.path == "/graphql"
        reply = json.dumps({"data": graphql_reply(operation)} if is_graphql else COMET_REPLY)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    do_GET = do_POST = answer


def run_wandb() -> None:
    import wandb

    quiet = wandb.Settings(x_disable_stats=True, x_disable_meta=True, disable_git=True)
    for life, entity in enumerate([None, "team"]):
        labels = {"name": "name", "group": "group", "tags": ["tag"]} if life else {}
        run = wandb.init(
            entity, "proj", id=RUN_ID, resume="allow", config={"lr": 0.1}, settings=quiet, **labels
        )
        run.log({"loss": 0.5}, step=2 * life)
        run.log({"loss": float("nan")}, step=2 * life + 1)
        run.finish()


def run_comet() -> None:
    import comet_ml

    config = comet_ml.ExperimentConfig(
        log_code=False, log_env_details=False, log_git_metadata=False, log_git_patch=False
    )
    for place in [{}, {"workspace": "team", "project_name": "proj"}]:
        run = comet_ml.start(experiment_key=RUN_ID, experiment_config=config, **place)
        run.set_name("name")
        run.add_tag("tag")
        run.log_parameters({"lr": "0.1"})
        run.log_metrics({"loss": 0.5, "bad": float("nan")}, step=0, epoch=0)
        run.end()
    comet_ml.API()._client.get_experiment_metrics_summaries(RUN_ID)


def record(url: str, scratch: str) -> None:
    os.chdir(scratch)
    os.environ.update(
        HOME=scratch,
        no_proxy="127.0.0.1",
        WANDB_BASE_URL=url,
        WANDB_API_KEY=KEY,
        WANDB_ERROR_REPORTING="false",
        WANDB_CONSOLE="off",
        COMET_URL_OVERRIDE=f"{url}/clientlib/",
        COMET_API_KEY=KEY,
        COMET_ERROR_TRACKING_ENABLE="false",
        COMET_DISABLE_AUTO_LOGGING="1",
    )
    run_wandb()
    run_comet()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        record(f"http://127.0.0.1:{server.server_port}", directory)

    data: Json = {"history": [sorted(json.loads(row)) for row in history[:1]]}
    for path in sorted({request["path"] for request in requests}):
        alike = [request for request in requests if request["path"] == path]
        data[path] = {
            "authorization": alike[0]["authorization"],
            "types": sorted({entry for request in alike for entry in request["types"]}),
            "words": sorted({w.replace(" ", "") for request in alike for w in request["words"]}),
        }
    made_with = json.dumps({package: version(package) for package in ("wandb", "comet_ml")})
    lines = ",\n".join(f"{json.dumps(key)}:{json.dumps(value)}" for key, value in data.items())
    GOLDEN.write_text(f'{{"made_with":{made_with},"data":{{\n{lines}\n}}}}\n')
