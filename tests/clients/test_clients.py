"""Real Redis clients against real nodes. ctest sets GYRE_BINARY and NODE_PATH."""

import collections
import concurrent.futures
import pathlib
import subprocess
import time
import unittest

import redis

from libraries import ClientError, connect_all
from nodes import CLUSTER_OFFSET, GYRE, HOST, Cluster, await_true


def names(prefix, count=60):
    """A third of them share hash tags."""
    return [f"{prefix}:{{tag{i % 2}}}{i}" if i % 3 == 0 else f"{prefix}:{i}" for i in range(count)]


class WithCluster(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cluster = Cluster()
        cls.addClassCleanup(cls.cluster.close)
        cls.cluster.form()
        cls.port = cls.cluster.ports[0]
        cls.cluster_port = cls.port + CLUSTER_OFFSET

    def setUp(self):
        self.plain = self.connect(self.port)
        self.assertTrue(self.plain.flushall())

    def connect(self, port, **options):
        client = redis.Redis(HOST, port, decode_responses=True, **options)
        self.addCleanup(client.connection_pool.disconnect)
        return client

    def libraries(self, cluster):
        clients = connect_all(self.port, cluster)
        for client in clients:
            self.addCleanup(client.close)
        return clients

    def slots_at(self, port):
        return self.connect(port + CLUSTER_OFFSET).execute_command("cluster", "slots")

    def slots_by_port(self, port):
        counts = collections.Counter()
        for first, last, node in self.slots_at(port):
            counts[node[1] - CLUSTER_OFFSET] += last - first + 1
        return counts


class AtRest(WithCluster):
    def run_tool(self, tool, port, *words, stdin=""):
        done = subprocess.run([tool, "-h", HOST, "-p", str(port), *words], input=stdin,
                              capture_output=True, text=True, timeout=30)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def test_libraries(self):
        for cluster in (False, True):
            for client in self.libraries(cluster):
                with self.subTest(client=client.name, cluster=cluster):
                    keys = names(f"{client.name}-{cluster}")
                    self.assertEqual(client.round_trip(keys), keys)
                    self.assertCountEqual(client.scan(f"{client.name}-{cluster}:*"), keys)
                    self.assertEqual(client.collections(f"{client.name}-{cluster}"),
                                     [{"f": "v"}, ["b", "a"], ["m"], 1.5])

    def test_redis_cli(self):
        keys = names("cli", 300)
        commands = "".join(f"SET {key} v\r\n" for key in keys) + f"SET big {'x' * 40000}\r\n"
        self.assertIn("errors: 0, replies: 301",
                      self.run_tool("redis-cli", self.port, "--pipe", stdin=commands))
        self.assertEqual(self.run_tool("redis-cli", self.port, "DBSIZE"), "301\n")
        self.assertCountEqual(
            self.run_tool("redis-cli", self.port, "--scan", "--pattern", "cli:*").split(), keys)
        self.plain.zadd("ranked", {f"m{i}": i for i in range(2000)})
        self.assertEqual(list(self.plain.scan_iter(count=100, _type="zset")), ["ranked"])
        biggest = self.run_tool("redis-cli", self.port, "--bigkeys")
        self.assertIn("Sampled 302 keys", biggest)
        self.assertRegex(biggest, r"Biggest +zset found .*ranked.* has 2000 members")
        self.assertRegex(biggest, r"Biggest string found .*big.* has 40000 bytes")

    def test_redis_cli_in_cluster_mode(self):
        keys = names("cli")
        commands = "".join(f"SET {key} v\n" for key in keys)
        self.assertIn("MOVED", self.run_tool("redis-cli", self.cluster_port, stdin=commands))
        replies = self.run_tool("redis-cli", self.cluster_port, "-c", stdin=commands)
        self.assertEqual(replies.split().count("OK"), len(keys))
        scans = [self.run_tool("redis-cli", port + CLUSTER_OFFSET, "--scan")
                 for port in self.cluster.ports]
        self.assertCountEqual("".join(scans).split(), keys)

    def test_redis_benchmark(self):
        for port, mode in ((self.port, []), (self.cluster_port, ["--cluster"])):
            self.plain.flushdb()
            self.run_tool("redis-benchmark", port, *mode, "-q", "-n", "300")
            counted = sum(int(self.plain.get(key)) for key in self.plain.keys("counter:*"))
            self.assertGreaterEqual(counted, 300)

    def test_slots_are_even_and_the_same_everywhere(self):
        maps = [self.slots_at(port) for port in self.cluster.ports]
        self.assertEqual(maps, [maps[0]] * 3)
        self.assertEqual(sorted(last - first + 1 for first, last, _ in maps[0]), [5461, 5461, 5462])
        aware = self.connect(self.cluster_port)
        self.assertEqual(aware.execute_command("cluster", "keyslot", "foo"), 12182)
        self.assertIn(aware.execute_command("cluster", "myid") + f" {HOST}:{self.cluster_port}@",
                      aware.execute_command("cluster", "nodes"))
        self.assertEqual(len(aware.execute_command("cluster", "shards")), 3)
        self.assertEqual([one.info()["cluster_enabled"] for one in (aware, self.plain)], [1, 0])
        with self.assertRaisesRegex(redis.ResponseError, f"use port {self.cluster_port}"):
            self.plain.execute_command("cluster", "slots")

    def test_a_flush_is_seen_at_once_on_every_node(self):
        clients = [self.connect(port) for port in self.cluster.ports]
        other = self.connect(self.port, db=1)
        other.set("kept", "yes")
        began = time.monotonic()
        for turn in range(20):
            self.assertEqual(clients[turn % 3].incr("count"), 1)
            self.assertTrue(clients[(turn + 1) % 3].flushdb(asynchronous=turn % 2 == 0))
        print(f"\nINCR and FLUSHDB take {(time.monotonic() - began) / 20 * 1000:.0f} ms")
        self.assertEqual((other.keys(), other.randomkey(), self.plain.randomkey()),
                         (["kept"], "kept", None))

    def test_server_commands(self):
        self.assertAlmostEqual(self.plain.time()[0], time.time(), delta=5)
        self.assertEqual(self.plain.wait(1, 0), 1)
        victims = [self.connect(self.port, client_name="victim", db=2) for _ in range(2)]
        ids = {str(victim.client_id()) for victim in victims}

        def listed():
            return {client["id"] for client in self.plain.client_list()
                    if (client["name"], client["db"]) == ("victim", "2")}
        self.assertEqual(listed(), ids)
        for number in ids:
            self.assertEqual(self.plain.client_kill_filter(_id=number), 1)
        # The node keeps a closed connection's socket for a while, but not its session.
        await_true("the connections to close", lambda: not listed())

    def test_toppartitions(self):
        self.plain.mset({f"{{wide}}{i}": "x" * 100 for i in range(50)})
        clients = [self.connect(port) for port in self.cluster.ports]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            report = pool.submit(self.cluster.report, "toppartitions", "--seconds", "1")
            while not report.done():
                for client in clients:
                    client.incr("{hot\x1b[2J}a")
                clients[0].get("mild")
        hottest, largest = report.result()["hottest"], report.result()["largest"]
        self.assertEqual([entry["partition"] for entry in hottest], ["hot\\x1b[2J", "mild"])
        self.assertGreater(hottest[0]["commands"], 2 * hottest[1]["commands"])
        self.assertEqual((largest[0]["partition"], largest[0]["records"]), ("wide", 51))
        self.assertRegex(self.cluster.tool("toppartitions", "--seconds", "1"), r'51 +"wide"')


class Guarded(unittest.TestCase):
    def test_the_cluster_port_needs_the_password_too(self):
        cluster = Cluster()
        self.addCleanup(cluster.close)
        secrets = pathlib.Path(cluster.directory.name, "secrets")
        subprocess.run([GYRE, "keygen", secrets], check=True, capture_output=True)
        port = cluster.ports[0]
        cluster.seeds = f"{HOST}:{port}"
        cluster.start(port, "--secrets", secrets)
        await_true("the node", lambda: cluster.report("info", "--secrets", secrets).get("serving"))

        with self.assertRaises(redis.AuthenticationError):
            redis.Redis(HOST, port + CLUSTER_OFFSET).execute_command("cluster", "slots")
        password = (secrets / "password").read_text().strip()
        client = redis.RedisCluster(HOST, port + CLUSTER_OFFSET, password=password)
        self.assertEqual(client.incr("count"), 1)


class InChange(WithCluster):
    def test_cluster_clients_carry_on_through_a_join_and_a_death(self):
        clients = self.libraries(cluster=True)
        written = set()

        def work(client, phase):
            keys = names(f"{client.name}-{phase}")
            self.assertEqual(client.round_trip(keys), keys)
            written.update(keys)
            return True

        def work_if_possible(client, phase):
            try:
                return work(client, phase)
            except ClientError:
                return False

        def check_slots_and_scans(most_slots):
            for port in self.cluster.processes:
                await_true("the slots to move",
                           lambda: set(self.slots_by_port(port)) == set(self.cluster.processes))
                self.assertLessEqual(max(self.slots_by_port(port).values()), most_slots)
            for client in clients:
                self.assertCountEqual(client.scan("*"), written, client.name)

        def work_until_settled():
            return all(work(client, "join") for client in clients) and self.cluster.is_settled()

        self.assertTrue(all(work(client, "start") for client in clients))
        self.cluster.join()
        await_true("the join", work_until_settled)
        # Nodes redirect only once a ring has had a second to spread.
        until = time.monotonic() + 1.5
        await_true("redirections", lambda: work_until_settled() and time.monotonic() > until)
        check_slots_and_scans(16384 // 4)

        self.cluster.kill(self.cluster.ports[1])
        await_true("the death to be noticed", self.cluster.is_settled)
        for client in clients:
            if client.name == "redis5":
                # It reads the slots again only after MOVED, so it waits for a dead node for good.
                client.call("reconnect", None)
            await_true(f"{client.name} to recover", lambda: work_if_possible(client, "death"))
        check_slots_and_scans(16384 * 2 // 5)


if __name__ == "__main__":
    unittest.main(verbosity=2)
