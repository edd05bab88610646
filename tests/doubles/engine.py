"""An OpenAI-compatible server with faults that can be switched on. One word is one token.

It needs only the standard library, so it also runs in an image. Flags that it does not know are ignored,
which lets it stand in for a real engine under that engine's own profile.
"""

import argparse
import itertools
import json
import mmap
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MIB = 1 << 20
TORCH_OOM = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB. "
    "GPU 0 has a total capacity of 23.50 GiB of which 200.00 MiB is free."
)
# hotfire's probes and its calibration ask for no more than this.
PROBE_TOKENS = 4


def parse_options(arguments=None):
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=arguments is None)
    add = parser.add_argument
    add("--host", "--server-name", "--hostname", default="127.0.0.1")
    add("--port", "--server-port", type=int, default=8000)
    add("--api-key")
    add("--journal", help="append a line of JSON here for the start and for each prompt")
    add("--say", action="append", default=[], help="log this at start-up")
    add("--say-env", action="append", default=[], help="log this variable at start-up")
    add("--start-delay", type=float, default=0)
    add("--exit-at-start", type=int)
    add("--token-delay", type=float, default=0.002)
    add("--first-token-delay", type=float, default=0)
    add("--batch-delay", type=float, default=0, help="for each token, while over 2 streams are open")
    add("--prefill-delay", type=float, default=0, help="for a prompt that it has not seen")
    add("--no-prompt-cache", action="store_true")
    add("--counters", action="store_true", help="count cached prompt tokens and accepted draft tokens")
    add("--accepted", type=float, default=0.7, help="the share of its tokens that count as accepted drafts")
    add("--freeze-s", type=float, default=0, help="in the middle of every fourth stream of the load")
    add("--slow-starts", help="as --fault-starts, for the starts in which tokens take five times as long")
    add("--hung-starts", help="as --fault-starts, for the starts that never get ready")
    add("--child", choices=["detached", "shares-memory", "hog"])
    add("--ignore-sigterm", action="store_true")
    add("--no-metrics", action="store_true")
    add("--without-gauge")
    add("--no-marker", action="store_true", help="do not repeat the prompt's marker")
    add("--short-answers", action="store_true", help="half of the tokens, with the finish reason length")
    add("--no-usage", action="store_true")
    add("--stale-gauges-s", type=float, default=0, help="they show nothing until this long after the last request")
    add("--kv-usage", type=float, default=0.5, help="while any request runs")
    add("--zombie-requests", type=int, default=0, help="still counted as running after the load")
    for place in ("host", "gpu"):
        add(f"--{place}-mib", type=float, default=0, help="held from the start")
        add(f"--{place}-leak-mib", type=float, default=0, help="kept for each request")
        add(f"--{place}-cache-mib", type=float, default=1e9, help="where that levels off")
    add("--gpu-stream-mib", type=float, default=0, help="held by each open stream")
    add("--gpu-spike-mib", type=float, default=0, help="held for 150 ms in the first request")
    add("--context-mib", type=float, help="refuse, as vLLM does, a budget over what a context this large leaves")
    add("--gpu-memory-utilization", type=float, default=0.9)
    add("--only-gpu", type=int, help="of the visible ones; the others get only what is held from the start")
    add("--unused-gpu", type=int)
    add("--fault", help="what to do once in the load: see Engine.misbehave")
    add("--fault-at", type=int, default=3, help="at this request of the load")
    add("--fault-streams", type=int, default=1, help="and only with this many streams open")
    add("--fault-says", default="")
    add("--fault-code", type=int, default=1)
    add("--fault-starts", help="a file that counts starts, then the starts that have the fault, as in count:2,4")
    return parser.parse_known_args(arguments)[0]


def log(text):
    print(text, flush=True)


class Process:
    """What a double does with its process. in_memory.py has a stand-in that is none."""

    def __init__(self):
        self.arguments, self.env, self.pid = sys.argv[1:], os.environ, os.getpid()
        self.kept = []

    def log(self, text):
        log(text)

    def exit(self, code):
        os._exit(code)

    def kill(self, signal_number):
        os.kill(self.pid, signal_number)

    def work(self, seconds):
        time.sleep(seconds)

    def hang(self):
        time.sleep(600)

    def take_memory(self, mib):
        self.kept.append(bytearray(b"x") * int(mib * MIB))

    def open_streams(self, counted):
        return counted


def is_among(counted_starts):
    path, _, starts = counted_starts.rpartition(":")
    with Path(path).open("a") as file:
        file.write(".")
    return str(Path(path).stat().st_size) in starts.split(",")


class Engine:
    def __init__(self, options, process=None):
        self.options = options
        self.process = process or Process()
        self.lock = threading.RLock()
        visible = self.process.env.get("ROCR_VISIBLE_DEVICES") or self.process.env.get("CUDA_VISIBLE_DEVICES", "")
        self.gpus = [gpu for gpu in visible.split(",") if gpu]
        self.process.take_memory(options.host_mib)
        self.requests = self.streams = 0
        self.extra_gpu_mib = self.last_end = 0
        self.state = "well"
        self.markers = []
        self.cached = set()
        self.cached_tokens = self.accepted_tokens = 0
        self.numbers = itertools.count(1)
        if options.fault_starts and not is_among(options.fault_starts):
            options.fault = None
        if options.slow_starts and is_among(options.slow_starts):
            options.token_delay *= 5

    @property
    def open_streams(self):
        return self.process.open_streams(self.streams)

    @property
    def token_s(self):
        return self.options.token_delay + self.options.batch_delay * (self.open_streams > 2)

    def note(self, **entry):
        if self.options.journal:
            with self.lock, Path(self.options.journal).open("a") as file:
                file.write(json.dumps({"time": time.time(), "pid": self.process.pid, **entry}) + "\n")

    def gpu_folder(self, gpu):
        return Path(os.environ["GPU_DOUBLE"], gpu)

    def holders(self, gpu):
        """Bytes by process id, for the other processes that still run."""
        files = (file for file in self.gpu_folder(gpu).iterdir() if file.name.isdigit())
        return {
            int(file.name): int(file.read_text() or 0)
            for file in files
            if int(file.name) != os.getpid() and Path("/proc", file.name, "exe").exists()
        }

    def total_mib(self, gpu):
        return int(self.gpu_folder("gpus").read_text().splitlines()[int(gpu)].split()[0])

    def free_mib(self, gpu):
        return self.total_mib(gpu) - 300 - sum(self.holders(gpu).values()) / MIB

    def hold_gpu_memory(self):
        options = self.options
        with self.lock:
            leaked = min(self.requests * options.gpu_leak_mib, options.gpu_cache_mib)
            grown = leaked + self.streams * options.gpu_stream_mib + self.extra_gpu_mib
            for number, gpu in enumerate(self.gpus if "GPU_DOUBLE" in os.environ else []):
                mib = options.gpu_mib + (grown if options.only_gpu in (None, number) else 0)
                if self.total_mib(gpu) and mib > self.free_mib(gpu):
                    self.run_out_of_gpu_memory()
                partial = self.gpu_folder(gpu) / f"partial-{os.getpid()}"
                partial.write_text(str(0 if number == options.unused_gpu else int(mib * MIB)))
                partial.replace(partial.with_name(str(os.getpid())))

    def run_out_of_gpu_memory(self):
        log(TORCH_OOM)
        os._exit(1)

    def start(self):
        options = self.options
        shared_with = [pid for gpu in self.gpus if "GPU_DOUBLE" in os.environ for pid in self.holders(gpu)]
        process = self.process
        self.note(
            event="start", gpus=self.gpus, shared_with=shared_with, arguments=process.arguments, env=dict(process.env)
        )
        if options.ignore_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for line in (*options.say, *(f"{name}={process.env.get(name)}" for name in options.say_env)):
            process.log(line)
        if options.context_mib:
            budget = options.gpu_memory_utilization * (self.total_mib(self.gpus[0]) - 300)
            if self.free_mib(self.gpus[0]) - options.context_mib < budget:
                sys.exit("ValueError: Free memory on device on startup is less than desired GPU memory utilization")
        self.start_child()
        if os.access("/dev/nvidiactl", os.R_OK):
            os.open("/dev/nvidiactl", os.O_RDONLY)
        self.hold_gpu_memory()
        process.work(options.start_delay)
        if options.hung_starts and is_among(options.hung_starts):
            process.hang()
        if options.exit_at_start is not None:
            process.exit(options.exit_at_start)

    def start_child(self):
        if self.options.child == "detached":
            script = "import os, signal, time\nsignal.signal(15, signal.SIG_IGN)\nif not os.fork(): time.sleep(600)"
            subprocess.run([sys.executable, "-c", script], start_new_session=True)
        elif self.options.child == "shares-memory":
            segment = mmap.mmap(-1, 100 * MIB)
            self.process.kept.append(segment)
            forked = any(os.fork() == 0 for _ in range(3))
            for offset in range(0, len(segment), 4096):
                segment[offset] = 1
            if forked:
                time.sleep(600)
            time.sleep(0.5)

    def begin(self, prompt):
        """For requests of the load. Returns the fault that this one shows, if any."""
        options = self.options
        with self.lock:
            self.requests += 1
            self.streams += 1
            number = self.requests
            self.markers.append(prompt.split()[0])
            if number * options.host_leak_mib <= options.host_cache_mib:
                self.process.take_memory(options.host_leak_mib)
            self.hold_gpu_memory()
            self.note(event="prompt", prompt=prompt)
            due = number >= options.fault_at and self.open_streams >= options.fault_streams
            fault, options.fault = (options.fault, None) if due else (None, options.fault)
        if number == 1 and options.gpu_spike_mib:
            for self.extra_gpu_mib in (options.gpu_spike_mib, 0):
                self.hold_gpu_memory()
                time.sleep(0.15)
        if number == 1 and options.child == "hog":
            subprocess.run(
                [
                    sys.executable,
                    "-c",
                    "import time\nkept = []\nfor _ in range(60): kept.append(b'x' * (8 << 20)); time.sleep(0.01)",
                ]
            )
        return fault

    def end(self):
        with self.lock:
            self.streams -= 1
            self.last_end = time.monotonic()
            self.hold_gpu_memory()

    def misbehave(self, fault):
        if self.options.fault_says:
            self.process.log(self.options.fault_says)
        if fault == "exit":
            self.process.exit(self.options.fault_code)
        if fault == "signal":
            self.process.kill(self.options.fault_code)
        if fault in ("hang", "stall", "brain-dead", "exit-after-load", "hang-after-load", "break-after-load"):
            self.state = fault
        if fault in ("xid", "xid-and-exit", "lost"):
            self.gpu_folder(f"{self.gpus[0]}.{fault.partition('-')[0]}").write_text(str(self.options.fault_code))
            time.sleep(0.6)
        if fault == "xid-and-exit":
            os._exit(1)

    def marker_of_another(self, prompt):
        return next(marker for marker in self.markers if not prompt.startswith(marker))

    def metrics(self):
        running = self.streams + (self.options.zombie_requests if self.requests else 0)
        running *= time.monotonic() >= self.last_end + self.options.stale_gauges_s
        gauges = {
            "num_requests_running": running,
            "num_requests_waiting": 0,
            "num_requests_waiting_by_reason": 99,
            "kv_cache_usage_perc": self.options.kv_usage if running else 0,
            "num_preemptions_total": self.requests // 4,
        }
        if self.options.counters:
            gauges["prefix_cache_hits_total"] = self.cached_tokens
            gauges["spec_decode_num_accepted_tokens_total"] = self.accepted_tokens
        gauges.pop(self.options.without_gauge, None)
        return "".join(f'vllm:{name}{{model_name="a b"}} {value}\n' for name, value in gauges.items())

    def words(self, prompt, count):
        words = [f" word{number}" for number in range(count // 2 + 1 if self.options.short_answers else count)]
        return words if self.options.no_marker else [f" {''.join(prompt.split()[:1])[:8]}", *words[1:]]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def event(self, body):
        data = f"data: {body if isinstance(body, str) else json.dumps(body)}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def do_GET(self):
        engine = self.server.engine
        routes = {"/health": {}, "/v1/models": {"data": [{"id": "double"}]}, "/version": {"version": "1.2.3"}}
        if not engine.options.no_metrics:
            routes["/metrics"] = engine.metrics()
        self.answer(200 if self.path in routes else 404, routes.get(self.path, {}))

    def do_POST(self):
        engine = self.server.engine
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if engine.options.api_key and self.headers["Authorization"] != f"Bearer {engine.options.api_key}":
            self.answer(401, {"error": {"message": "wrong key"}})
        elif "X-Hotfire-Probe" in self.headers:
            self.answer(404, {"error": {"message": "this double only takes a load"}})
        elif self.path in ("/tokenize", "/v1/encode"):
            count = len(body.get("prompt", body.get("input", "")).split())
            self.answer(200, {"count": count, "length": count})
        elif engine.state == "brain-dead":
            self.answer(500, {"error": {"message": "the engine core is gone"}})
        else:
            self.generate(engine, body)

    def generate(self, engine, body):
        content = body.get("prompt") or body["messages"][-1]["content"]
        prompt = content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)
        engine.note(event="request", fields=sorted(body), encodings=self.headers.get_all("Accept-Encoding"))
        in_load = body["max_tokens"] > PROBE_TOKENS
        if engine.state == "exit-after-load" and not in_load:
            engine.process.exit(0)
        if engine.state == "hang-after-load" and not in_load:
            engine.process.hang()
        fault = engine.begin(prompt) if in_load else "error" if engine.state == "break-after-load" else None
        engine.note(event="images", count=len(content) - 1) if isinstance(content, list) else None
        try:
            try:
                closing = self.stream(engine, body, prompt, fault)
            # Before the client can send its next request, or more streams would count as open than it has.
            finally:
                engine.end() if in_load else None
            for event in (*closing, "[DONE]"):
                self.event(event)
            self.wfile.write(b"0\r\n\r\n")
        except OSError:
            self.close_connection = True

    def stream(self, engine, body, prompt, fault):
        """Sends the answer's text, and returns the events that close it."""

        def choice(text, reason=None):
            part = {"text": text} if "prompt" in body else {"delta": {"content": text}}
            return {"id": "double", "choices": [{"index": 0, **part, "finish_reason": reason}]}

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        words = engine.words(prompt, body["max_tokens"])
        options = engine.options
        is_cached = hash(prompt) in engine.cached and not options.no_prompt_cache
        engine.cached.add(hash(prompt))
        with engine.lock:
            engine.cached_tokens += is_cached * len(prompt.split())
            engine.accepted_tokens += options.accepted * len(words)
        freezes = options.freeze_s and len(words) > PROBE_TOKENS and next(engine.numbers) % 4 == 0
        engine.process.work(options.first_token_delay + (0 if is_cached else options.prefill_delay))
        for number, word in enumerate(words):
            if fault and number == 2:
                engine.misbehave(fault)
                if fault in ("error", "brain-dead"):
                    return [{"error": {"message": engine.options.fault_says or "it went wrong"}}]
                if fault == "crosstalk":
                    word = engine.marker_of_another(prompt)
            while engine.state == "hang" or (engine.state == "stall" and len(words) > PROBE_TOKENS):
                engine.process.hang()
            self.event(choice(word))
            engine.process.work(engine.token_s)
            if freezes and number == 2:
                engine.process.work(options.freeze_s)
        closing = [choice("", "length")]
        if body.get("stream_options") and not engine.options.no_usage:
            usage = {"prompt_tokens": len(prompt.split()), "completion_tokens": len(words)}
            closing.append({"id": "double", "choices": [], "usage": usage})
        return closing


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


def serve(engine):
    engine.start()
    server = Server((engine.options.host, engine.options.port), Handler)
    server.engine = engine
    log("INFO:     Application startup complete.")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGUSR1, lambda *_: (server.server_close(), time.sleep(60)))
    server.serve_forever()


if __name__ == "__main__":
    serve(Engine(parse_options()))
