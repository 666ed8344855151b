// Drives one JavaScript client with its default settings: library.js PACKAGE plain|cluster PORT.
// Each line of input is [method, argument] in JSON, and is answered by a line.
'use strict';

const readline = require('node:readline');

const [name, mode, port] = process.argv.slice(2);
const library = require(name);
const host = '127.0.0.1';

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
  const {client, pages} = await (name.startsWith('ioredis') ? connectIoredis() : connectNodeRedis());
  const methods = {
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
    const answer = await methods[method](argument)
        .then((result) => ({result}), (error) => ({error: String(error)}));
    console.log(JSON.stringify(answer));
  }
  process.exit(0);
}

main();
