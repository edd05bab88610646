"""An engine that hotfire has no profile for, whose release 2 has a regression. RELEASE and REGRESSION choose them.

It runs on the in-memory back end.
"""

import argparse
import signal

from tests.doubles.engine import Engine


class Changing(Engine):
    def start(self):
        process = self.process
        self.is_new, self.regression = process.env["RELEASE"] == "2", process.env["REGRESSION"]
        parser = self.parser()
        if "--help" in process.arguments:
            process.log(parser.format_help())
            process.exit(0)
        self.flags, unknown = parser.parse_known_args(process.arguments[process.arguments.index("--port") :])
        if unknown:
            process.log(f"changing.py: error: unrecognized arguments: {' '.join(unknown)}")
            process.exit(2)
        if self.is_new and self.regression == "api" and self.flags.lanes > 1:
            process.arguments += ["--has", "one choice"]
        super().start()
        process.log(
            f"INFO starting pid={process.pid} with config: num_lanes={self.flags.lanes}, root=/tmp/{process.pid}"
        )

    def parser(self):
        parser = argparse.ArgumentParser(
            "changing.py", allow_abbrev=False, formatter_class=argparse.ArgumentDefaultsHelpFormatter
        )
        add, is_new = parser.add_argument, self.is_new
        add("--port")
        add("--journal")
        add("--lanes", type=int, default=8 if is_new else 1, help="requests in one step")
        add("--page-size", type=int, default=32 if is_new else 16, help="tokens in a page")
        add(
            "--max-context" if is_new and self.regression == "renamed" else "--context-length",
            help="the longest sequence",
        )
        if is_new:
            add("--fused-step", action=argparse.BooleanOptionalAction, default=True, help="one kernel for a step")
            add("--clip", choices=["hard", "soft"], default="soft", help="how answers end")
        return parser

    def words(self, prompt, count):
        flags = self.flags
        is_cut = self.is_new and {
            "setting": flags.lanes > 1 and self.open_streams > 2 and len(prompt.split()) > 40,
            "two": flags.page_size != 16 or flags.fused_step,
            "private": "rye" in prompt,
            "incurable": flags.clip == "soft",
        }.get(self.regression)
        if self.is_new and flags.clip == "hard" and count > 4:
            self.process.kill(signal.SIGABRT)
        words = super().words(prompt, count)
        return words[: count // 2] if is_cut and count > 4 else words
