"""A back end with no process: the doubles run in hotfire's own, and take no time.

Their speed and memory are worked out from their flags, so a test gets the same verdicts on any machine and can leave
every default on. `--fault bug` raises an error inside hotfire. The script that the command names
serves the load, and the talker always serves the probes.
"""

import itertools
import os
import queue
import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from msgspec.structs import replace

from hotfire.backends.environment import describe_environment
from hotfire.backends.interface import Backend, Engine, Handle
from hotfire.backends.watch.memory import MemoryWatch
from hotfire.common.progress import Activity
from hotfire.common.units import GIB, MIB
from hotfire.host.meter import HostMeter
from hotfire.load.client import Client
from hotfire.load.prompt_file import with_its_endpoint
from hotfire.load.target import Target
from hotfire.matrix.command import Command
from hotfire.records.load import Latency
from tests.doubles import engine, talker
from tests.doubles.changing import Changing

LEAST_MIB = 20
LEAST_S = 0.001
pids = itertools.count(os.getpid() * 1000)


class Ended(BaseException):
    """Unwinds a thread of a double that has exited or been stopped."""


class NoProcess(engine.Process, HostMeter):
    """It is the double's meter too."""

    name = "its flags"

    def __init__(self, command, server):
        self.arguments, self.env, self.pid = list(command.words), os.environ | command.env, next(pids)
        self.handle = InMemoryHandle(server.server_port, self)
        self.handle.server = self.server = server
        self.output = queue.SimpleQueue()
        self.mib, self.concurrency = LEAST_MIB, 1

    def log(self, text):
        self.output.put(f"{text}\n".encode())

    def exit(self, code):
        self.handle.exit_code = code
        self.end()
        raise Ended

    def end(self):
        self.output.put(None)
        self.handle.exited.set()
        for connection in (self.server.socket, *self.server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def kill(self, signal_number):
        self.exit(128 + signal_number)

    def work(self, seconds):
        pass

    def hang(self):
        self.handle.exited.wait()
        raise Ended

    def take_memory(self, mib):
        self.mib += mib

    def open_streams(self, counted):
        return self.concurrency

    def used_bytes(self):
        return None if self.handle.exited.is_set() else int(self.mib * MIB)

    def oom_kills(self):
        return 0

    def pids(self):
        return set()


class InMemoryHandle(Handle):
    def watch_neighbours(self):
        return SimpleNamespace(cpu_share=lambda: 0.0)

    def connect(self, target, cell, model):
        workload = with_its_endpoint(cell.settings.workload, cell.folder)
        client = ClocklessClient(target, cell.profile, model, workload, cell.settings.timeouts, self.exited.is_set)
        client.double = self.server.engine
        return client


class ClocklessClient(Client):
    """Really sends the load, and gives the times that the double would have taken."""

    def load(self, concurrency, *arguments, **options):
        process = self.double.process
        process.concurrency = min(concurrency, self._workload.request_count(concurrency) or concurrency)
        if self.double.options.fault == "bug" and concurrency >= self.double.options.fault_streams:
            raise KeyError("planted")
        load = super().load(concurrency, *arguments, **options)
        load = self.with_its_times(load) if load.timing else load
        process.concurrency = 1
        return replace(load, driver_was_bottleneck=False, warnings=tuple(w for w in load.warnings if "driver" not in w))

    def with_its_times(self, load):
        streams, token_s = self.double.open_streams, self.double.token_s
        first_s, _ = next(self.first_token_times())
        response_s = first_s + load.timing.tokens * token_s
        shared = {
            "peak_open": streams,
            "peak_streaming": streams,
            "tokens_per_s": streams * load.timing.tokens / response_s,
            "longest_pause_s": token_s + self.double.options.freeze_s,
        }
        first, later = Latency(first_s, first_s, first_s), Latency(token_s, token_s, token_s)
        timing = replace(load.timing, first_token=first, token_time=later, driver_was_bottleneck=False, **shared)
        duration_s = response_s * load.sent / streams
        return replace(load, timing=timing, ttft=first, between_tokens=later, duration_s=duration_s, **shared)

    def first_token_times(self):
        options = self.double.options
        warm_s = LEAST_S + options.first_token_delay
        cold_s = warm_s + options.prefill_delay
        return itertools.repeat((cold_s, cold_s if options.no_prompt_cache else warm_s))


class Handler(talker.Handler, engine.Handler):
    def double(self):
        talks = self.server.only_talks or "X-Hotfire-Probe" in self.headers or self.path == "/v1/models"
        return talker.Handler if talks else engine.Handler

    def do_GET(self):
        self.double().do_GET(self)

    def do_POST(self):
        if probe := self.headers["X-Hotfire-Probe"]:
            self.server.engine.note(event="probe", name=probe)
        self.double().do_POST(self)

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(Ended, OSError):
            super().handle()
        self.server.connections.discard(self.connection)


class Server(engine.Server):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.connections = set()
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def run(self, process):
        scripts = {Path(word).name for word in process.arguments}
        kind = Changing if "changing.py" in scripts else engine.Engine
        with suppress(Ended, OSError):
            self.engine = kind(engine.parse_options(process.arguments), process)
            self.engine.start()
            self.talker = talker.Talker(talker.parse_options(process.arguments), process)
            self.only_talks = "talker.py" in scripts
            process.log("INFO:     Application startup complete.")
            self.server_activate()
            while True:
                self.process_request(*self.get_request())


class InMemory(Backend):
    @contextmanager
    def start(self, request):
        cell, prepared, server = request.cell, request.prepared, Server()
        assert not cell.gpus, "it has no GPUs"
        request.say(Activity.START, "")
        command = Command(*prepared.command.filled(port=server.server_port, weights=None, revision=None))
        process, log = NoProcess(command, server), request.open_log()
        log.follow(iter(process.output.get, None))
        threading.Thread(target=server.run, args=(process,), daemon=True).start()
        running = Engine(
            handle=process.handle,
            target=Target("127.0.0.1", server.server_port),
            log=log,
            environment=describe_environment(cell, prepared, command, server.server_port, request.runner),
            memory=MemoryWatch([], process),
            cap_bytes=cell.settings.memory or 64 * GIB,
        )
        try:
            yield running
        finally:
            running.memory.stop()
            process.end()
            log.wait_for_end(1)
            server.socket.close()


BACKEND = InMemory()
