"""torchrun for one machine, with its store on loopback. Left alone, it serves that store to any host that asks."""

import os
import socket
import tempfile


def main(*arguments: str) -> int:
    from torch.distributed import TCPStore, run

    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    # torchrun's own store joins a multi-tenant server that already has its port.
    store = TCPStore(
        "127.0.0.1", port, is_master=True, wait_for_workers=False, multi_tenant=True, master_listen_fd=listener.detach()
    )
    with tempfile.TemporaryDirectory() as logs:
        meeting = ["--master-addr=127.0.0.1", f"--master-port={store.port}"]
        run.main([*meeting, "--monitor-interval=0.02", f"--log-dir={logs}", *arguments])
    os._exit(0)  # Unloading torch takes half a second.
