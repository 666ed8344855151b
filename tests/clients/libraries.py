"""Client libraries with their default settings, behind one interface. library.js has the same."""

import json
import logging
import os
import subprocess

import redis
import redis.cluster

from nodes import CLUSTER_OFFSET, HOST


# It logs each redirection with a traceback.
logging.getLogger("redis.cluster").disabled = True


class ClientError(Exception):
    pass


class PythonClient:
    name = "python3-redis"

    def __init__(self, port, cluster):
        self.client = (redis.cluster.RedisCluster(HOST, port + CLUSTER_OFFSET) if cluster
                       else redis.Redis(HOST, port))

    def round_trip(self, keys):
        """Sets each key to its name, and gives what it then reads."""
        try:
            for key in keys:
                self.client.set(key, key)
            return [self.client.get(key).decode() for key in keys]
        except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
            raise ClientError(repr(error)) from error

    def collections(self, prefix):
        """Fills one of each type, and gives what it then reads."""
        client = self.client
        client.hset(f"{prefix}.h", "f", "v")
        client.lpush(f"{prefix}.l", "a", "b")
        client.sadd(f"{prefix}.s", "m")
        client.zadd(f"{prefix}.z", {"m": 1.5})
        return [{f.decode(): v.decode() for f, v in client.hgetall(f"{prefix}.h").items()},
                [item.decode() for item in client.lrange(f"{prefix}.l", 0, -1)],
                [item.decode() for item in client.smembers(f"{prefix}.s")],
                client.zscore(f"{prefix}.z", "m")]

    def scan(self, pattern):
        return [key.decode() for key in self.client.scan_iter(pattern)]

    def close(self):
        self.client.close()


class NodeClient:
    def __init__(self, name, port, cluster):
        self.name = name
        script = os.path.join(os.path.dirname(__file__), "library.js")
        mode = ["cluster", str(port + CLUSTER_OFFSET)] if cluster else ["plain", str(port)]
        self.process = subprocess.Popen(["node", script, name, *mode], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(self, method, argument):
        print(json.dumps([method, argument]), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise ClientError(f"{self.name}: {answer['error']}")
        return answer["result"]

    def round_trip(self, keys):
        return self.call("roundTrip", keys)

    def collections(self, prefix):
        return self.call("collections", prefix)

    def scan(self, pattern):
        return self.call("scan", pattern)

    def close(self):
        self.process.kill()
        self.process.communicate()


def connect_all(port, cluster):
    version = subprocess.check_output(["node", "--version"], text=True)
    names = ["ioredis5", "redis5"]
    if int(version[1:].split(".")[0]) >= 20:
        names += ["ioredis6", "redis6"]
    return [PythonClient(port, cluster)] + [NodeClient(name, port, cluster) for name in names]
