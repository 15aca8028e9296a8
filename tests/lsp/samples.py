"""Sources, and ways to read what the server says of them."""

import time

import psutil

ADD = """\
// CHECK: add.f32
__global__ void add(float* y, const float* x) {
    y[threadIdx.x] += x[threadIdx.x];
}
"""
FAILING = ADD.replace("add.f32", "sub.f32")
GATED = "__device__ int GATE ;\n"


def brief(diagnostics):
    return [(each["range"]["start"]["line"], each["code"]) for each in diagnostics]


def document(uri):
    return {"textDocument": {"uri": uri}}


def stretch(line, start, end, last=None):
    return {"start": {"line": line, "character": start}, "end": {"line": last or line, "character": end}}


def lenses(client, uri):
    return [each["command"]["title"] for each in client.request("textDocument/codeLens", document(uri))]


def hovered(client, uri, line, character=4):
    found = client.at("hover", uri, line, character)
    return found and found["contents"]["value"]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


def is_gone(process):
    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
