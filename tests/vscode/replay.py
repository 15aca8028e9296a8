"""A `warplens` that answers the commands which need a GPU with reports recorded on one. The real server does the rest.

The reports are the output of these commands on an H100, with `--format json`:

    tune_report.json   warplens tune matmul.cu --trials 40, in tests/fixtures/tune
    nccl_report.json   warplens collectives --backend nccl --ranks 1,2 --share-gpu --bytes 64K:1M

Each request that was answered so is logged, for a scenario to read.
"""

import json
import subprocess
import sys
import threading
from pathlib import Path

REPORTS = {"warplens.tune": "tune_report.json", "warplens.runCollectives": "nccl_report.json"}
RECORDED = Path(__file__).parents[1] / "fixtures" / "recorded"
writing = threading.Lock()


def messages(stream):
    while header := b"".join(iter(lambda: stream.readline().strip(b"\r\n"), b"")):
        yield json.loads(stream.read(int(header.removeprefix(b"Content-Length:").partition(b"Content-Type")[0])))


def send(stream, message):
    body = json.dumps(message).encode()
    stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    stream.flush()


def answer(message):
    with writing:
        send(sys.stdout.buffer, message)


def serve(command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        threading.Thread(target=lambda: [answer(each) for each in messages(server.stdout)], daemon=True).start()
        for message in messages(sys.stdin.buffer):
            params = message["params"] if message.get("method") == "workspace/executeCommand" else {}
            if params.get("command") in REPORTS and not params["arguments"][0].get("plan"):
                print("replayed", json.dumps(params["arguments"][0]), file=sys.stderr, flush=True)
                report = json.loads((RECORDED / REPORTS[params["command"]]).read_text())
                answer({"jsonrpc": "2.0", "id": message["id"], "result": report})
            else:
                send(server.stdin, message)


if __name__ == "__main__":
    real = [sys.executable, "-m", "warplens", *sys.argv[1:]]
    sys.exit(serve(real) if sys.argv[1:] == ["serve"] else subprocess.call(real))
