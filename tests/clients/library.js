// Drives one JavaScript client with its default settings: library.js PACKAGE plain|cluster PORT.
// Each line of input is [method, argument] in JSON, and is answered by a line.
'use strict';

const readline = require('node:readline');

const [name, mode, port] = process.argv.slice(2);
const library = require(name);
const host = '127.0.0.1';
const isIoredis = name.startsWith('ioredis');
const patienceMs = 15000;

const giveUp = () => new Promise((_, reject) => setTimeout(reject, patienceMs, 'no answer'));

// Commands report their own failures.
const quietly = (client) => client.on('error', () => {});

async function connectIoredis() {
  const plain = mode === 'plain';
  const client = quietly(plain ? new library(+port, host) : new library.Cluster([{host, port}]));
  await client.ping();
  const pages = () => (plain ? [client] : client.nodes('master'))
      .map((node) => (match) => node.scanStream({match}));
  return {client, pages};
}

async function connectNodeRedis() {
  const plain = mode === 'plain';
  const url = `redis://${host}:${port}`;
  const client = quietly(plain ? library.createClient({url})
                               : library.createCluster({rootNodes: [{url}]}));
  await client.connect();
  const pages = async () => {
    const nodes = plain ? [client]
                        : await Promise.all(client.masters.map((node) => client.nodeClient(node)));
    return nodes.map((node) => (MATCH) => node.scanIterator({MATCH}));
  };
  return {client, pages};
}

async function main() {
  const connect = isIoredis ? connectIoredis : connectNodeRedis;
  let {client, pages} = await connect();
  const call = (command, ...words) => client[isIoredis ? command.toLowerCase() : command](...words);
  const methods = {
    async reconnect() {
      ({client, pages} = await connect());
      return null;
    },
    async collections(prefix) {
      await call('HSET', `${prefix}.h`, 'f', 'v');
      await call('LPUSH', `${prefix}.l`, ['a', 'b']);
      await call('SADD', `${prefix}.s`, 'm');
      await call('ZADD', `${prefix}.z`, isIoredis ? [1.5, 'm'] : {score: 1.5, value: 'm'});
      return [await call('HGETALL', `${prefix}.h`), await call('LRANGE', `${prefix}.l`, 0, -1),
              await call('SMEMBERS', `${prefix}.s`), +await call('ZSCORE', `${prefix}.z`, 'm')];
    },
    async roundTrip(keys) {
      await Promise.all(keys.map((key) => client.set(key, key)));
      return Promise.all(keys.map((key) => client.get(key)));
    },
    async scan(pattern) {
      const keys = [];
      for (const pagesOfNode of await pages()) {
        for await (const page of pagesOfNode(pattern)) keys.push(...page);
      }
      return keys;
    },
  };
  for await (const line of readline.createInterface({input: process.stdin})) {
    const [method, argument] = JSON.parse(line);
    const answer = await Promise.race([methods[method](argument), giveUp()])
        .then((result) => ({result}), (error) => ({error: String(error)}));
    console.log(JSON.stringify(answer));
  }
  process.exit(0);
}

main();
