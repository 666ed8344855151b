"""Real nodes on loopback, for the clients to talk to."""

import json
import os
import socket
import subprocess
import tempfile
import time

GYRE = os.environ["GYRE_BINARY"]
HOST = "127.0.0.1"
CLUSTER_OFFSET = 2000
PEER_OFFSET = 10000


def await_true(what, holds, seconds=30):
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.05)


def is_free(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_ports():
    """Apart from those of the other test programs."""
    first = int(os.environ.get("GYRE_TEST_PORT", 9100))
    for port in range(first, first + 40):
        if all(is_free(port + offset) for offset in (0, CLUSTER_OFFSET, PEER_OFFSET)):
            yield port


class Cluster:
    def __init__(self):
        self.directory = tempfile.TemporaryDirectory(prefix="gyre-clients-")
        self.processes = {}
        self.unused_ports = free_ports()
        self.ports = [next(self.unused_ports) for _ in range(3)]
        self.seeds = ",".join(f"{HOST}:{port}" for port in self.ports)

    def form(self):
        # One has several threads, from which commands reach the whole node in another way.
        for port, threads in zip(self.ports, "211"):
            self.start(port, "--threads", threads)
        await_true("the cluster to form", self.is_settled)

    def start(self, port, *options):
        path = os.path.join(self.directory.name, str(port))
        with open(path + ".log", "w") as log:
            self.processes[port] = subprocess.Popen(
                [GYRE, "node", "--data-dir", path, "--listen", f"{HOST}:{port}",
                 "--seeds", self.seeds, *options], stderr=log)

    def join(self):
        self.ports.append(next(self.unused_ports))
        self.start(self.ports[-1])

    def kill(self, port):
        process = self.processes.pop(port)
        process.kill()
        process.wait()

    def tool(self, *words, port=None):
        """What `gyre` prints, or None if it fails."""
        done = subprocess.run([GYRE, *words, "--node", f"{HOST}:{port or self.ports[0]}"],
                              capture_output=True, text=True, timeout=30)
        return done.stdout if done.returncode == 0 else None

    def report(self, *words, port=None):
        return json.loads(self.tool(*words, "--json", port=port) or "{}")

    def is_settled(self):
        """Every running node serves, and knows which of the others do."""
        for port in self.processes:
            status = self.report("status", port=port)
            states = sorted((node["state"], node["up"]) for node in status.get("nodes", []))
            if states != sorted(("normal", known in self.processes) for known in self.ports):
                return False
            if not status["settled"] or not self.report("info", port=port).get("serving"):
                return False
        return True

    def close(self):
        ended = [port for port, process in self.processes.items() if process.poll() is not None]
        logs = []
        for port in ended:
            with open(os.path.join(self.directory.name, f"{port}.log")) as log:
                logs.append(log.read())
        for port in list(self.processes):
            self.kill(port)
        self.directory.cleanup()
        assert not ended, "a node ended by itself:\n" + "\n".join(logs)
