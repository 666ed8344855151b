#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "node/membership/identity.hpp"
#include "node/runtime/backend.hpp"
#include "node/runtime/worker.hpp"
#include "storage/disk.hpp"

namespace gyre {

struct NodeSettings {
  std::string address;  // Where other nodes reach this one.
  std::vector<std::string> seeds;
  Description description;
  NodeId fresh_id;  // Taken if the disk is empty.
  std::size_t cache_bytes = 0;

  // How long a tombstone stays, although all replicas have it. Safety does not rest on it. Raising
  // it keeps a command that is retried for long from ending in doubt, and frees the disk later.
  Duration tombstone_grace = 60s;

  // Raising it lets a replica that was away for longer catch up by hints, which is quicker than by
  // audits, and takes that much more disk.
  std::size_t most_hint_bytes = std::size_t{256} << 20U;

  std::size_t segment_bytes = kDefaultSegmentBytes;
};

// The process or the simulation that runs a node. No call destroys the node before it returns.
class NodeHost {
 public:
  virtual ~NodeHost() = default;

  // The node has read its disk. Only from now on may backend() be used.
  virtual void on_started() = 0;

  // The node is out of its cluster. It can still finish its commands.
  virtual void on_departed(Parting parting) = 0;

  // An operator asks that the node answer the commands that it has started, and stop.
  virtual void on_drain_requested() = 0;

  // The node must be stopped. The message gives the cause and the remedy.
  virtual void on_failure(const std::string& message) = 0;
};

// A whole Gyre node but for its I/O: the same code runs in production and in the simulator.
// To stop it, first stop the runtime, the workers and the disk from calling back, then destroy it.
class Node {
 public:
  // Each of the `workers` runs a shard. With none, the main thread runs the only one.
  Node(NodeSettings settings, Runtime& runtime, Network& network, Disk& disk, NodeHost& host,
       std::vector<Worker*> workers = {});
  ~Node();

  // `frame` may hold anything.
  void receive(std::string_view frame);

  // For the clients of that worker, or with no workers for those of the main thread.
  Backend& backend(std::size_t thread = 0);

 private:
  class Running;

  void start(Notes notes);

  NodeSettings settings_;
  Runtime& runtime_;
  Network& network_;
  NodeHost& host_;
  std::vector<Worker*> workers_;
  Store store_;
  std::unique_ptr<Running> running_;
};

}  // namespace gyre
