#include "tests/process/cluster.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <exception>
#include <thread>

#include "node/config/secrets.hpp"
#include "ring/support/time.hpp"

namespace gyre {
namespace {

constexpr double kPatienceSeconds = 90;
constexpr std::size_t kShownLogBytes = 6000;

// Writing to a node that was killed must fail the test, not end the program.
const auto kPipeHandler = std::signal(SIGPIPE, SIG_IGN);

Words aimed_at(const TestNode& node, Words command) {
  command.insert(command.end(), {"--node", node.address.text()});
  if (!node.secrets.empty()) command.insert(command.end(), {"--secrets", node.secrets});
  return command;
}

}  // namespace

void await(const std::string& what, const std::function<bool()>& condition) {
  const Stopwatch waited;
  while (!condition()) {
    if (waited.seconds() > kPatienceSeconds)
      throw std::runtime_error("gave up waiting for " + what);
    std::this_thread::sleep_for(std::clamp<std::chrono::duration<double>>(
        std::chrono::duration<double>(waited.seconds() / 4), 2ms, 50ms));
  }
}

void report(Rigor rigor, const std::string& what, double figure) {
  if (rigor == Rigor::acceptance) fmt::print("{}: {:.7g}\n", what, figure);
}

Program::Program(const Words& arguments, Words program) : command_(std::move(program)) {
  command_.insert(command_.end(), arguments.begin(), arguments.end());
  const ChildProcess::Streams streams{creat((files_ / "out").c_str(), S_IRUSR | S_IWUSR),
                                      creat((files_ / "err").c_str(), S_IRUSR | S_IWUSR)};
  process_ = std::make_unique<ChildProcess>(command_, streams, Words{});
  close(streams.out);
  close(streams.err);
}

Program::~Program() {
  if (std::uncaught_exceptions() == 0) return;
  const std::string text = log();
  const auto result = process_->result();
  fmt::print(stderr, "---- {} ({})\n{}\n", fmt::join(command_, " "),
             result ? fmt::format("ended with {}", *result) : "running",
             text.substr(text.size() - std::min(text.size(), kShownLogBytes)));
}

int Program::await_exit() {
  await(fmt::format("{} to exit", fmt::join(command_, " ")),
        [&] { return process_->result().has_value(); });
  return process_->result().value_or(0);
}

void Program::await_log(const std::string& text) const {
  await("'" + text + "' in the log", [&] {
    const bool ended = process_->result().has_value();
    if (log().find(text) != std::string::npos) return true;
    if (ended) throw std::runtime_error("the program ended without printing '" + text + "'");
    return false;
  });
}

std::string gyre_text(const Words& arguments) {
  std::string error;
  {
    // Ends before the throw, which tests may expect, so as not to show its output.
    Program program(arguments);
    if (program.await_exit() == 0) return program.out();
    error = program.err();
  }
  throw std::runtime_error(error);
}

void TestNode::start() {
  Words arguments{"node", "--data-dir", data_dir, "--listen", address.text()};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  if (!secrets.empty()) {
    arguments.insert(arguments.end(), {"--secrets", secrets, "--plaintext-clients"});
  }
  Words program = launcher;
  program.emplace_back(GYRE_BINARY);
  runs.emplace_back(arguments, std::move(program));
}

void TestNode::kill() {
  signal(SIGKILL);
  program().await_exit();
}

std::string TestNode::run(Words command) const {
  return gyre_text(aimed_at(*this, std::move(command)));
}

Json TestNode::ask(Words command) const {
  command.emplace_back("--json");
  Program tool(aimed_at(*this, std::move(command)));
  return tool.await_exit() == 0 ? Json::parse(tool.out()) : Json();
}

Json TestNode::admin(Words words) const {
  words.insert(words.begin(), "GYRE.ADMIN");
  const std::string reply =
      TestClient(address, secrets.empty() ? "" : load_password(secrets)).call(words);
  if (reply.starts_with('-')) throw std::runtime_error(address.text() + ": " + reply);
  return Json::parse(reply);
}

void TestNode::await_serving() const {
  await(address.text() + " to serve", [&] { return ask({"info"})["serving"] == true; });
}

Json TestNode::view_of(const TestNode& other) const {
  Json status = ask({"status"});
  for (const auto& node : status["nodes"]) {
    if (node.at("address") == other.address.text()) return node;
  }
  return {};
}

void TestNode::await_down(const TestNode& other) const {
  await(other.address.text() + " to be seen down", [&] { return view_of(other)["up"] == false; });
}

TestCluster::TestCluster(const std::vector<Words>& flags, const std::string& host)
    : TestCluster(flags, [host] {
        return Address{host, free_ports()};
      }) {}

TestCluster::TestCluster(const std::vector<Words>& flags, std::function<Address()> next_address)
    : next_address_(std::move(next_address)) {
  for (const auto& own : flags) {
    seeds_ += (seeds_.empty() ? "" : ",") + add_unseeded(own).address.text();
  }
  for (auto& node : nodes_) node.flags.insert(node.flags.end(), {"--seeds", seeds_});
}

TestNode& TestCluster::add(Words flags) {
  flags.insert(flags.end(), {"--seeds", seeds_});
  return add_unseeded(std::move(flags));
}

TestNode& TestCluster::add_unseeded(Words flags) {
  TestNode& node = nodes_.emplace_back();
  node.data_dir = directory_ / fmt::format("node{}", nodes_.size());
  node.address = next_address_();
  node.flags = std::move(flags);
  return node;
}

void TestCluster::start() {
  for (auto& node : nodes_) {
    if (!node.is_running()) node.start();
  }
  await_settled();
}

void TestCluster::await_settled() {
  std::vector<TestNode*> running;
  for (auto& node : nodes_) {
    if (node.is_running()) running.push_back(&node);
  }
  await("the cluster to settle", [&] {
    Json epoch;
    for (auto* node : running) {
      if (!node->is_running()) throw std::runtime_error(node->address.text() + " has exited");
      Json status = node->ask({"status"});
      if (epoch.is_null()) epoch = status["epoch"];
      const auto is_fine = [](const Json& seen) {
        return seen.at("up") == true && seen.at("state") == "normal";
      };
      if (status["settled"] != true || status["epoch"] != epoch ||
          status["nodes"].size() != running.size() ||
          !std::all_of(status["nodes"].begin(), status["nodes"].end(), is_fine)) {
        return false;
      }
    }
    return true;
  });
  for (const auto* node : running) node->await_serving();
}

}  // namespace gyre
