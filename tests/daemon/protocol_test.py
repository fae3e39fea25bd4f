"""The wire protocol, and clients that misbehave."""

import base64
import contextlib
import json
import socket
import unittest

from harness import DaemonTest, entry, module, resident_bytes, wait_until

PING = b'{"jsonrpc":"2.0","id":"ping","method":"ping"}\n'


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}).encode()


class ProtocolTest(DaemonTest):
    def test_socat_is_a_client(self):
        site = self.running()
        line = request("compile", hlo=module(8, 9), target="sm_90", emit="ptx").decode()
        done = site.run(["socat", "-t", "600", "-", f"UNIX-CONNECT:{site.socket}"], input=line)
        result = json.loads(done.stdout)["result"]
        fields = "file key cache kernels kernels_compiled launches bytes_moved temp_bytes ms"
        self.assertEqual(set(result), {*fields.split(), "estimated_us", "target", "ptx"})
        self.assertEqual(
            (result["ptx"].count(".target sm_90"), result["ptx"].count(".entry")), (1, 2)
        )

    def test_payloads_are_base64_or_raw_in_both_directions(self):
        client = self.running().connect()
        text = module(8).encode()
        encoded = client.call("compile", module=base64.b64encode(text).decode(), emit="artifact")
        raw = client.call("compile", [text], module={"attachment": 0}, emit="artifact", raw=True)
        self.assertHas(raw, cache="hit", artifact=base64.b64decode(encoded["artifact"]))

    def test_a_bad_request_gets_its_error_and_the_connection_goes_on(self):
        client = self.running().connect()
        hlo = module(8)
        cases = [
            (b"{nonsense", None, -32700, "not JSON"),
            (b'"\xff"', None, -32700, "not JSON"),
            (b"[" * 100_000, None, -32700, "nested over 32 deep"),
            (b"[" + b"0," * 200_000 + b"0]", None, -32700, "over 100000 values"),
            (b'["\\\\",' + b"[" * 40, None, -32700, "nested over 32 deep"),
            (b'"\\"' + b"[" * 40 + b'"', None, -32600, "one JSON object"),
            (b"[]", None, -32600, "one JSON object"),
            (b'{"id":7,"method":"ping"}', 7, -32600, "`jsonrpc` must be"),
            (b'{"jsonrpc":"2.0","id":7,"method":1}', 7, -32600, "`method` must be"),
            (b'{"jsonrpc":"2.0","id":[],"method":"ping"}', None, -32600, "`id` must be"),
            (b'{"jsonrpc":"2.0","id":7,"method":"ping","params":[1]}', 7, -32602, "an object"),
            (request("compil"), 7, -32601, "did you mean `compile`"),
            (request("compile", hlo=hlo, sead=7), 7, -32602, "did you mean `seed`.*`sead`"),
            (request("compile", hlo=hlo, seed=-1), 7, -32602, "`seed` must be a whole number"),
            (request("compile", hlo=hlo, seed=0.5), 7, -32602, "`seed` must be a whole number"),
            (request("compile", hlo=hlo, target="sm_1"), 7, -32602, "unknown target"),
            (request("compile", hlo=hlo, profile="yes"), 7, -32602, "true or false"),
            (request("compile", hlo=hlo, result_layout="0=x"), 7, -32602, "one layout"),
            (request("compile", module="%%"), 7, -32602, "base64"),
            (request("compile", module={"attachment": 0}), 7, -32602, "attachment"),
            (request("compile", file="m.hlo"), 7, -32602, "no computation"),
            (request("compile", hlo=entry("x = f32[] frob()")), 7, -32001, '"line": 3'),
        ]
        for line, request_id, code, pattern in cases:
            with self.subTest(line[:80]):
                client.socket.sendall(line + b"\n")
                response = client.receive()
                self.assertEqual((response["id"], response["error"]["code"]), (request_id, code))
                self.assertRegex(json.dumps(response["error"]), pattern)
        self.assertEqual(client.call("ping")["protocol"], 5)

    def test_notifications_and_blank_lines_get_no_answer(self):
        client = self.running().connect()
        client.socket.sendall(b'\r\n{"jsonrpc":"2.0","method":"ping"}\n' + PING.rstrip())
        client.socket.shutdown(socket.SHUT_WR)
        self.assertEqual(client.receive()["id"], "ping")
        self.assertIsNone(client.receive())


class MisbehaviourTest(DaemonTest):
    def test_what_cannot_be_read_past_gets_an_error_and_a_closed_connection(self):
        site = self.running(max_line_size="64K", max_buffered_size="1M", stall_timeout=0.2)
        cases = [
            (b"x" * 70_000, "limit_exceeded"),
            (b'{"attachments":[1048576,1]}\n', "limit_exceeded"),
            (b'{"attachments":[1,18446744073709551615]}\n', "limit_exceeded"),
            (b'{"attachments":[-1]}\n', "invalid_request"),
            (b'{"attachments":[10]}\nhalf', "deadline_exceeded"),
            (PING[:20], "deadline_exceeded"),
        ]
        for sent, name in cases:
            with self.subTest(sent[:40]), site.connect() as client:
                client.socket.sendall(sent)
                self.assertEqual(site.call("ping")["pid"], site.daemon.pid)
                self.assertEqual(client.receive()["error"]["data"]["name"], name)
                self.assertIsNone(client.receive())

    def test_hloc_names_the_limit_that_a_file_is_over(self):
        site = self.running(max_buffered_size="1M")
        site.write("big.hlo", module(8) + " " * (8 << 20))
        self.assertIn("max_buffered_size", site.hloc("check", "big.hlo", expect=1).stderr)

    def test_half_sent_requests_cannot_exceed_the_memory_budget_together(self):
        site = self.running(max_buffered_size="1M")
        first, second = site.connect(), site.connect()
        for client in (first, second):
            with contextlib.suppress(BrokenPipeError):
                client.socket.sendall(b'{"attachments":[1000000]}\n' + bytes(900_000))
        site.await_stats(errors=1)
        self.assertEqual(site.compile(module(8))["cache"], "miss")

    def test_a_client_that_never_reads_costs_bounded_memory_and_loses_nothing(self):
        site = self.running()
        line = request("evaluate", hlo=entry("ROOT i = s32[5000] iota(), iota_dimension=0")) + b"\n"
        client = site.connect()
        client.socket.sendall(line)
        literal = client.receive()["result"]["literal"]
        before = resident_bytes(site.daemon.pid)

        client.socket.settimeout(0.5)
        sent = 0
        with contextlib.suppress(TimeoutError):
            for sent in range(100_000):  # noqa: B007
                client.socket.sendall(line)
        self.assertLess(sent, 10_000)
        self.assertLess(resident_bytes(site.daemon.pid) - before, 64 << 20)
        self.assertEqual(site.compile(module(8))["cache"], "miss")
        client.socket.settimeout(None)
        for _ in range(sent):
            self.assertEqual(client.receive()["result"]["literal"], literal)

    def test_connections_beyond_the_limit_wait_their_turn(self):
        site = self.running(max_connections=1)
        first, second = site.connect(), site.connect()
        waiting = second.send("stats")
        self.assertEqual(first.call("stats")["connections"], 1)
        first.close()
        self.assertEqual(second.result(waiting)["connections"], 1)
        second.close()

    def test_a_name_cannot_forge_a_line_of_the_log(self):
        site = self.running()
        site.compile(module(8), file="a\nforged\x1b[2J")
        wait_until(lambda: "compile a forged [2J: miss" in site.log.read_text(), "the log")


if __name__ == "__main__":
    unittest.main()
