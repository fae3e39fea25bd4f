"""Starting, stopping, upgrading and losing the daemon; systemd; and who may use it."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
import unittest

from harness import ENDLESS, PATIENCE, ROOT, DaemonTest, children, is_running, module, wait_until


class StartTest(DaemonTest):
    def test_fifty_clients_elect_one_daemon_over_a_stale_socket(self):
        site = self.running()
        site.kill()
        site.write("m.hlo", module(8))
        clients = [site.spawn_hloc("compile", "m.hlo", "--json") for _ in range(50)]
        caches = [json.loads(client.communicate()[0])["cache"] for client in clients]
        self.assertEqual(caches.count("miss"), 1)
        self.assertEqual(site.read("hlod.sock.log").count(b"info: serving"), 1)
        self.assertEqual(stat.S_IMODE(site.socket.stat().st_mode), 0o600)

    def test_a_second_daemon_leaves_the_first_alone_and_no_file_is_replaced(self):
        site = self.running()
        self.assertIn("already listening", site.run([site.bin / "hlod"], expect=3).stderr)
        self.assertEqual(site.call("ping")["pid"], site.daemon.pid)
        site.write("notes", "keep")
        site.run([site.bin / "hlod", "--socket", "notes"], expect=3)
        self.assertEqual(site.read("notes"), b"keep")

    def test_a_daemon_holds_nothing_of_the_build_that_started_it(self):
        site = self.site()
        site.write("m.hlo", module(8))
        check = f"{site.bin}/hloc check m.hlo"
        site.write("Makefile", f"all:\n\t+{check}\n")
        site.write("build.ninja", f"rule r\n command = {check}\n pool = console\nbuild all: r\n")
        for build in ("make -j2", "ninja", f"{check} 2>&1 9>&1 | cat"):
            with self.subTest(build):
                site.run(["sh", "-c", build])
                pid = site.call("ping")["pid"]
                self.assertEqual(os.readlink(f"/proc/{pid}/cwd"), "/")
                self.assertEqual(os.getsid(pid), pid)
                self.assertNotIn(b"MAKEFLAGS=", site.read(f"/proc/{pid}/environ"))
                site.hloc("stop")

    def test_outside_a_session_all_is_in_a_private_folder_under_the_home(self):
        site = self.site()
        site.write("m.hlo", module(8))
        home = site.folder / ("a-home-too-long-for-the-address-of-a-socket-" * 3)
        home.mkdir()
        site.env = {"HOME": str(home), "HLOD_CONFIG": site.env["HLOD_CONFIG"]}
        site.hloc("check", "m.hlo")
        self.assertEqual(stat.S_IMODE((home / ".hlod").stat().st_mode), 0o700)
        self.assertTrue((home / ".hlod/hlod.sock").is_socket() and (home / ".hlod/cache").is_dir())
        site.hloc("stop")

        site.env["HOME"] = str(site.folder / "m.hlo")  # Nothing can be made there.
        self.assertIn("without the daemon", site.hloc("check", "m.hlo").stderr)
        site.hloc("--socket", "m.hlo/hlod.sock", "check", "m.hlo", expect=3)

    def test_twenty_private_daemons_work_beside_the_shared_one(self):
        site = self.running()
        site.write("m.hlo", module(8))
        artifact = site.compile(module(8))["artifact"]
        flags = ["m.hlo", "--target", "sm_90", "--json", "-o"]
        clients = [site.spawn_hloc("--no-daemon", "compile", *flags, i) for i in range(20)]
        for i, client in enumerate(clients):
            output, errors = client.communicate()
            self.assertEqual((json.loads(output)["cache"], errors), ("miss", ""))
            self.assertEqual(site.read(str(i)), artifact)
        self.assertHas(site.stats(), hits=0, misses=1)

    def test_a_private_daemon_ends_with_its_client(self):
        site = self.site()
        site.write("m.hlo", ENDLESS % 0)
        client = site.spawn_hloc("--no-daemon", "eval", "m.hlo")
        daemon = wait_until(lambda: children(client.pid), "the daemon")[0]
        worker = wait_until(lambda: children(daemon), "its worker")[0]
        client.kill()
        wait_until(lambda: not is_running(daemon) and not is_running(worker), "their end")


class StopTest(DaemonTest):
    def test_sigterm_finishes_the_jobs_under_way_and_refuses_new_ones(self):
        site = self.running(workers=1, drain_timeout=PATIENCE)
        client, idle = site.connect(), site.connect()
        with site.occupy_workers():
            request = client.send_compile(module(8))
            site.await_stats(queued_jobs=1)
            site.daemon.terminate()
            self.assertIsNone(idle.receive())
            self.assertFalse(site.socket.exists())
            with self.assertRpcError("busy", "stopping"):
                client.compile(module(9))
        self.assertEqual(client.result(request)["cache"], "miss")
        self.assertEqual(site.daemon.wait(PATIENCE), 0)
        self.assertEqual(site.start().compile(module(8))["cache"], "hit")

    def test_the_drain_has_an_end(self):
        site = self.running(drain_timeout=0.1)
        client = site.occupy_workers()
        site.hloc("stop")
        self.assertEqual(site.daemon.wait(PATIENCE), 0)
        self.assertIsNone(client.receive())

    def test_a_child_that_the_daemon_inherited_does_not_keep_it(self):
        site = self.site()
        site.start(wrapper=["sh", "-c", 'tail --pid=$$ -f /dev/null & exec "$@"', "sh"])
        site.stop()

    def test_only_a_daemon_started_on_demand_exits_when_idle(self):
        by_hand, on_demand = self.running(idle_timeout=0.01), self.site(idle_timeout=1)
        pid = int(on_demand.hloc("doctor").stdout.partition("process ")[2].partition(",")[0])
        wait_until(lambda: not is_running(pid), "the idle exit")
        self.assertFalse(on_demand.socket.exists())
        self.assertEqual(by_hand.call("ping")["pid"], by_hand.daemon.pid)

    def test_a_daemon_that_nobody_can_reach_makes_way(self):
        site = self.running()
        site.write("m.hlo", module(8))
        site.hloc("compile", "m.hlo")
        site.socket.unlink()
        self.assertEqual(site.hloc_json("compile", "m.hlo")["cache"], "hit")
        self.assertEqual(site.daemon.wait(PATIENCE), 0)


class RecoveryTest(DaemonTest):
    def test_a_client_that_loses_its_daemon_starts_another(self):
        site = self.running(workers=1)
        site.write("m.hlo", module(8))
        site.occupy_workers()
        client = site.spawn_hloc("compile", "m.hlo", "--json")
        site.await_stats(queued_jobs=1)
        site.kill()
        output, errors = client.communicate()
        self.assertEqual((json.loads(output)["cache"], errors), ("miss", ""))

    def test_a_daemon_started_on_demand_makes_way_for_its_upgrade(self):
        site = self.site()
        site.write("m.hlo", module(8))
        built, site.bin = site.bin, site.folder / "bin"
        site.bin.mkdir()
        shutil.copy(built / "hloc", site.bin)
        pids = set()
        for _ in range(2):
            shutil.copy(built / "hlod", site.bin / "new")
            (site.bin / "new").rename(site.bin / "hlod")
            site.hloc("check", "m.hlo")
            pids.add(site.call("ping")["pid"])
        self.assertEqual(len(pids), 2)

    def meet_older_daemon(self, busy_workers):
        """The methods that hloc calls there, and what it says."""
        site = self.site()
        site.write("m.hlo", module(8))
        listener = self.enterContext(socket.create_server(str(site.socket), family=socket.AF_UNIX))
        results = {"ping": {"protocol": 0}, "stats": {"busy_workers": busy_workers}, "stop": {}}
        methods = []

        def older_daemon():
            with listener.accept()[0] as connection, connection.makefile("rb") as requests:
                while "stop" not in methods and (line := requests.readline()):
                    request = json.loads(line)
                    requests.read(sum(request.get("attachments", [])))
                    methods.append(method := request["method"])
                    known = method in results
                    answer = {"result": results[method]} if known else {"error": {"code": -32601}}
                    connection.sendall(json.dumps({"id": request["id"]} | answer).encode() + b"\n")
                site.socket.unlink()

        threading.Thread(target=older_daemon, daemon=True).start()
        return methods, site.hloc("check", "m.hlo").stderr

    def test_a_daemon_of_an_older_protocol_is_replaced_unless_it_is_at_work(self):
        self.assertEqual(self.meet_older_daemon(0), (["check", "ping", "stats", "stop"], ""))
        methods, said = self.meet_older_daemon(1)
        self.assertEqual(methods, ["check", "ping", "stats"])
        self.assertIn("is older than hloc, and is in use", said)


@unittest.skipUnless(shutil.which("systemd-analyze"), "this machine has no systemd")
class SystemdTest(DaemonTest):
    def test_the_units_verify(self):
        site = self.site()
        site.env["XDG_RUNTIME_DIR"] = str(site.folder)
        for scope in ("user", "system"):
            units = []
            for name in ("hlod.socket", "hlod.service"):
                unit = (ROOT / "systemd" / scope / name).read_text()
                units.append(
                    site.write(f"{scope}/{name}", unit.replace("/usr/local/bin", str(site.bin)))
                )
            done = site.run(["systemd-analyze", f"--{scope}", "verify", *units])
            self.assertNotIn("hlod", done.stdout + done.stderr)

    def test_activation_notification_watchdog_and_journal(self):
        site = self.site()
        manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(str(site.folder / "notify"))
        manager.settimeout(PATIENCE)
        site.log.touch()
        journal = site.log.stat()
        variables = {name: value for name, value in site.env.items() if "HLOD" in name} | {
            "NOTIFY_SOCKET": site.folder / "notify",
            "WATCHDOG_USEC": 300_000,
            "JOURNAL_STREAM": f"{journal.st_dev}:{journal.st_ino}",
        }
        passed = [f"--setenv={name}={value}" for name, value in variables.items()]
        site.start(wrapper=["systemd-socket-activate", "-l", site.socket, *passed])
        heard = []
        while b"READY=1" not in heard or heard.count(b"WATCHDOG=1") < 2:
            heard.append(manager.recv(256))
        self.assertEqual(site.call("check", hlo=module(8))["warnings"], [])
        site.daemon.send_signal(signal.SIGTERM)
        while manager.recv(256) != b"STOPPING=1":
            pass
        manager.close()
        self.assertEqual(site.daemon.wait(PATIENCE), 0)
        self.assertTrue(site.socket.is_socket())
        self.assertIn(f"\n<6>serving {site.socket} ", site.log.read_text())


@unittest.skipUnless(os.geteuid() == 0, "only root can act as other users")
class TrustTest(DaemonTest):
    STRANGER = 61_234
    GROUP = 61_235

    def ask(self, site, method, groups, **params):
        done = site.run(
            ["socat", "-s", "-t", PATIENCE, "-", f"UNIX-CONNECT:{site.socket}"],
            input=json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
            user=self.STRANGER,
            group=self.STRANGER,
            extra_groups=groups,
            expect=None,
        )
        return json.loads(done.stdout).get("error", {}).get("data", {}).get("name", "served")

    def test_a_group_is_served_and_only_the_owner_manages(self):
        site = self.running(group=str(self.GROUP))
        site.folder.chmod(0o711)
        found = site.socket.stat()
        self.assertEqual((stat.S_IMODE(found.st_mode), found.st_gid), (0o660, self.GROUP))
        self.assertEqual(self.ask(site, "stats", [self.GROUP]), "served")
        for method in ("import", "clear", "stop"):
            self.assertEqual(self.ask(site, method, [self.GROUP]), "permission_denied")
        site.socket.chmod(0o666)  # As systemd makes it by default.
        self.assertEqual(self.ask(site, "stats", []), "permission_denied")

    def test_one_users_nickname_is_nothing_to_another(self):
        site = self.running(group=str(self.GROUP))
        site.folder.chmod(0o711)
        known = {"nickname": "ab" * 32, "target": "sm_90"}
        self.assertEqual(self.ask(site, "compile", [self.GROUP], hlo=module(8), **known), "served")
        self.assertEqual(self.ask(site, "compile", [self.GROUP], **known), "served")
        with self.assertRpcError("not_found"):
            site.call("compile", **known)

    def test_a_client_refuses_a_strangers_server(self):
        site = self.site()
        site.folder.chmod(0o777)
        site.write("m.hlo", module(8))
        listen = (
            "import socket; s = socket.create_server('hlod.sock', family=socket.AF_UNIX); input()"
        )
        site.spawn([sys.executable, "-c", listen], user=self.STRANGER, stdin=subprocess.PIPE)
        wait_until(site.listens, "the stranger")
        self.assertIn("not trusted", site.hloc("check", "m.hlo", expect=3).stderr)


if __name__ == "__main__":
    unittest.main()
