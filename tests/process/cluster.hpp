#pragma once

#include <nlohmann/json.hpp>

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "node/cli/child_process.hpp"
#include "tests/process/client.hpp"
#include "tests/process/scratch.hpp"

// Real gyre processes. Waits have deadlines far beyond what a healthy machine needs and throw when
// they pass. When an exception or a failed REQUIRE ends a test, every process's output is shown.
namespace gyre {

using Json = nlohmann::json;

// Tests tagged [.acceptance] run at full size and hold to time limits, which a busy machine breaks.
enum class Rigor { quick, acceptance };

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

void await(const std::string& what, const std::function<bool()>& condition);

// Prints a figure of an acceptance run.
void report(Rigor rigor, const std::string& what, double figure);

// One run of the gyre binary, or of another program.
class Program {
 public:
  // `program` is a path, and any words that come before the arguments.
  explicit Program(const Words& arguments, Words program = {GYRE_BINARY});
  ~Program();

  ChildProcess& process() { return *process_; }
  std::string out() const { return read_file(files_ / "out"); }
  std::string err() const { return read_file(files_ / "err"); }
  std::string log() const { return out() + err(); }

  // The exit status, or minus the signal.
  int await_exit();
  void await_log(const std::string& text) const;

 private:
  Words command_;
  ScratchDirectory files_;
  std::unique_ptr<ChildProcess> process_;
};

// The output of a command that must succeed.
std::string gyre_text(const Words& arguments);

struct TestNode {
  std::string data_dir;
  Address address;
  Words flags;
  std::deque<Program> runs;
  Words launcher;       // A command that ends by executing the node's, such as `env` or `nsenter`.
  std::string secrets;  // The directory, if the node is to have any.

  void start();
  bool is_running() { return !runs.empty() && !program().process().result(); }
  void signal(int number) { program().process().signal(number); }
  void kill();
  Program& program() { return runs.back(); }

  // What `gyre COMMAND` prints for this node. Throws its message if it fails.
  std::string run(Words command) const;

  // What `gyre COMMAND --json` prints for this node, or null if it fails.
  Json ask(Words command) const;

  // The answer to GYRE.ADMIN, which is quick enough to catch a brief state. Throws on failure.
  Json admin(Words words) const;

  std::string id() const { return admin({"info"}).at("id"); }
  void await_serving() const;

  // This node's line of `status` about `other`, or null.
  Json view_of(const TestNode& other) const;
  void await_down(const TestNode& other) const;
};

class TestCluster {
 public:
  // One node per entry, with these flags, and all of them as seeds. None is started.
  explicit TestCluster(const std::vector<Words>& flags, const std::string& host = "127.0.0.1");
  TestCluster(const std::vector<Words>& flags, std::function<Address()> next_address);

  // A further node with the same seeds, not started.
  TestNode& add(Words flags);

  // Starts the nodes that are not running, and waits until all have settled.
  void start();

  // Until every running node serves, and sees just the running nodes, up, in one settled ring.
  void await_settled();

  TestNode& operator[](std::size_t index) { return nodes_.at(index); }
  std::deque<TestNode>& nodes() { return nodes_; }

 private:
  TestNode& add_unseeded(Words flags);

  ScratchDirectory directory_;
  std::function<Address()> next_address_;
  std::string seeds_;
  std::deque<TestNode> nodes_;
};

inline const std::vector<Words> kThreeRacks{{"--rack", "r1"}, {"--rack", "r2"}, {"--rack", "r3"}};

}  // namespace gyre
