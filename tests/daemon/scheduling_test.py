"""Sharing, priorities, deadlines, cancellation, and workers that fail."""

import os
import resource
import signal
import socket
import unittest

from harness import ENDLESS, DaemonTest, children, entry, is_running, module, wait_until


class SharingTest(DaemonTest):
    def test_one_compile_for_each_key_and_each_kernel_on_one_worker(self):
        site = self.running(workers=1)
        client = site.connect()
        with site.occupy_workers():
            modules = [module(10, 20), module(10, 20), module(10, 20, name="y"), module(20, 30)]
            ids = [client.send_compile(hlo) for hlo in modules]
            site.await_stats(queued_jobs=3)
        results = [client.result(request) for request in ids]
        self.assertEqual(sorted(r["cache"] for r in results), ["joined", "joined", "miss", "miss"])
        self.assertEqual(sum(result["kernels_compiled"] for result in results), 3)
        self.assertEqual(len({result["artifact"] for result in results[:3]}), 1)

    def test_an_error_points_into_the_file_of_whoever_asked(self):
        site = self.running()
        client = site.connect()
        call = 'ROOT {} = f32[] custom-call(), custom_call_target="unheard_of"'
        with site.occupy_workers():
            ids = [client.send_compile("\n" * i + entry(call.format(f"c{i}"))) for i in range(4)]
            site.await_stats(queued_jobs=4)
        errors = [client.response(request)["error"]["data"] for request in ids]
        self.assertEqual(
            [(e["name"], e["line"]) for e in errors], [("unimplemented", 3 + i) for i in range(4)]
        )

    def test_hits_need_no_worker(self):
        site = self.running(workers=1)
        constant = entry("ROOT one = s32[] constant(1)")
        site.compile(module(8))
        site.call("evaluate", hlo=constant)
        with site.occupy_workers():
            self.assertEqual(site.compile(module(8))["cache"], "hit")
            self.assertEqual(site.call("evaluate", hlo=constant)["cache"], "hit")


class PriorityTest(DaemonTest):
    def test_a_single_job_overtakes_a_batch(self):
        site = self.running(workers=1)
        client = site.connect()
        with site.occupy_workers():
            client.send("evaluate", hlo=ENDLESS % 0, priority="batch")  # It would keep the worker.
            single = client.send("check", hlo=module(8))
            site.await_stats(queued_jobs=2)
        self.assertEqual(client.result(single)["warnings"], [])

    def test_a_batch_job_that_a_single_job_joins_overtakes_too(self):
        site = self.running(workers=1)
        client = site.connect()
        with site.occupy_workers():
            client.send("evaluate", hlo=ENDLESS % 0, priority="batch")
            site.await_stats(queued_jobs=1)
            batch = client.send_compile("not a module", priority="batch")
            site.await_stats(queued_jobs=2)
            single = client.send_compile("not a module")
            # Joining shows in no count, so wait for later jobs that take the same way. One alone
            # may pass it on another of the store's threads.
            for later in range(20):
                client.send_compile(f"nor {later}", priority="batch")
                site.await_stats(queued_jobs=3 + later)
        for request in (single, batch):
            with self.assertRpcError("invalid_argument"):
                client.result(request)

    def test_a_full_queue_refuses_and_hloc_tries_again(self):
        site = self.running(workers=1, max_queued_jobs=1)
        site.write("m.hlo", module(8))
        with site.occupy_workers() as holder:
            holder.send("check", hlo=module(1))
            site.await_stats(queued_jobs=1)
            with self.assertRpcError("busy", "the queue is full"):
                site.compile(module(2))
            hloc = site.spawn_hloc("compile", "m.hlo")
            wait_until(lambda: site.stats()["errors"] >= 3, "hloc to be refused twice")
        self.assertEqual(hloc.wait(), 0)


class CancellationTest(DaemonTest):
    def test_a_deadline_ends_a_job_that_runs_or_waits(self):
        site = self.running(workers=1)
        with self.assertRpcError("deadline_exceeded", "deadline of 0.2 s"):
            site.call("evaluate", hlo=ENDLESS % 0, deadline=0.2)
        site.write("m.hlo", module(8))
        with site.occupy_workers():
            result = site.hloc_json("compile", "m.hlo", "--deadline", "0.1", expect=1)
        self.assertEqual(result["error"]["code"], "deadline_exceeded")
        site.hloc("compile", "m.hlo")

    def test_cancel_answers_the_request_and_frees_its_worker(self):
        site = self.running(workers=1)
        client = site.occupy_workers()
        self.assertEqual(site.call("cancel", id=1), {"cancelled": False})  # Not that client's.
        self.assertEqual(client.call("cancel", id=1), {"cancelled": True})
        with self.assertRpcError("cancelled"):
            client.result(1)
        self.assertEqual(client.call("cancel", id=1), {"cancelled": False})
        self.assertEqual(client.compile(module(8))["cache"], "miss")

    def test_closing_cancels_only_what_nobody_else_waits_for(self):
        site = self.running(workers=1)
        leaving, staying = site.connect(), site.connect()
        with site.occupy_workers():
            leaving.send_compile(module(8))
            leaving.send_compile(module(9))
            site.await_stats(queued_jobs=2)
            request = staying.send_compile(module(8))
            staying.call("stats")
            staying.socket.shutdown(socket.SHUT_WR)  # Half closed, it still gets its answer.
            leaving.close()
            site.await_stats(queued_jobs=1)
        self.assertIn(staying.result(request)["cache"], ("joined", "miss"))
        self.assertIsNone(staying.receive())
        self.assertHas(site.stats(), artifacts=1, busy_workers=0)


class WorkerTest(DaemonTest):
    def next_worker(self, site, old):
        return wait_until(lambda: set(site.workers()) - {old}, "another worker").pop()

    def test_a_job_survives_one_lost_worker_and_not_two(self):
        site = self.running(workers=1)
        site.call("doctor")
        client = site.connect()
        worker = site.workers()[0]
        os.kill(worker, signal.SIGSTOP)
        request = client.send_compile(module(8))
        site.await_stats(busy_workers=1)
        os.kill(worker, signal.SIGKILL)
        self.assertEqual(client.result(request)["cache"], "miss")

        request = client.send("evaluate", hlo=ENDLESS % 0)
        site.await_stats(busy_workers=1)
        for _ in range(2):
            worker = self.next_worker(site, worker)
            os.kill(worker, signal.SIGKILL)
        with self.assertRpcError("internal", "two workers failed .* ended by signal 9"):
            client.result(request)
        self.assertEqual(client.compile(module(9))["cache"], "miss")

    def test_a_worker_that_hangs_is_replaced(self):
        site = self.running(workers=1, worker_timeout=1)
        worker = site.workers()[0]
        os.kill(worker, signal.SIGSTOP)
        site.connect().send("check", hlo=module(8))
        wait_until(lambda: "gave no answer within 1 s" in site.log.read_text(), "the timeout")
        self.next_worker(site, worker)
        wait_until(lambda: not is_running(worker), "its end")

    def test_workers_have_a_memory_limit_and_a_low_priority(self):
        site = self.running(workers=1, worker_memory="512M", worker_niceness=3)
        site.call("doctor")
        worker = site.workers()[0]
        self.assertEqual(os.getpriority(os.PRIO_PROCESS, worker), max(3, os.nice(0)))
        if resource.prlimit(worker, resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
            self.assertIn(b"san_init", (site.bin / "hlod").read_bytes())
            self.skipTest("sanitizers need all of the address space")
        with self.assertRpcError("limit_exceeded", "536870912 bytes of memory"):
            site.call("evaluate", hlo=entry("ROOT i = s32[200000000] iota(), iota_dimension=0"))
        self.assertEqual(site.compile(module(8))["cache"], "miss")

    def test_workers_die_with_the_daemon(self):
        site = self.running()
        site.occupy_workers()
        workers = children(site.daemon.pid)
        self.assertEqual(len(workers), 2)
        site.kill()
        wait_until(lambda: not any(map(is_running, workers)), "the workers to die")


if __name__ == "__main__":
    unittest.main()
