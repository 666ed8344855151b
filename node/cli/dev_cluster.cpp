#include "node/cli/dev_cluster.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <list>
#include <thread>

#include "node/cli/child_process.hpp"
#include "node/cli/connection.hpp"
#include "node/cli/node_settings.hpp"
#include "node/runtime/threads.hpp"
#include "ring/support/time.hpp"

namespace gyre {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kTurn = 100ms;
constexpr auto kSlowStart = 15s;
constexpr auto kStopGrace = 30s;
constexpr std::size_t kLongestLine = 16384;
constexpr auto kConfigName = "dev.toml";

// Checked ahead, so that a cluster already running there is never taken for ours.
void require_free_port(const Address& address) {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in local{AF_INET, htons(address.port), {htonl(INADDR_LOOPBACK)}};
  const int error =
      bind(probe, reinterpret_cast<const sockaddr*>(&local), sizeof local) == 0 ? 0 : errno;
  close(probe);
  if (error == 0) return;
  throw std::runtime_error(fmt::format(
      "cannot listen on {}: {}. Stop what runs there, or choose other ports with --port.",
      address.text(), std::strerror(error)));
}

// Variables meant for a node of some other cluster must not reach these.
std::vector<std::string> foreign_variables() {
  std::vector<std::string> names{"GYRE_CONFIG"};
  for (const auto& setting : node_settings()) {
    if (setting.name != "verbose" && setting.name != "cache-size" &&
        setting.name != "tombstone-grace" && setting.name != "threads") {
      names.push_back(setting.variable());
    }
  }
  return names;
}

// A node's rack is kept with it, as a directory made in another way, such as with --replace, may be
// in any rack.
void create_if_new(const DevNode& node) {
  std::error_code error;
  if (std::filesystem::exists(node.data_dir, error) &&
      !std::filesystem::is_empty(node.data_dir, error))
    return;
  std::filesystem::create_directories(node.data_dir, error);
  if (!error && std::ofstream(node.data_dir / kConfigName)
                    << fmt::format("rack = '{}'", node.rack) << std::endl)
    return;
  throw std::runtime_error(
      fmt::format("cannot create {}: {}. Give --data-dir a directory that this user can write to.",
                  node.data_dir.string(), error ? error.message() : std::strerror(errno)));
}

// One child, and the pipe that carries its log.
class RunningNode {
 public:
  RunningNode(DevNode node, const std::vector<std::string>& shared_flags) : node_(std::move(node)) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot start a node");
    }
    log_ = ends[0];
    fcntl(log_, F_SETFL, O_NONBLOCK);
    std::vector<std::string> command{std::filesystem::read_symlink("/proc/self/exe"), "node",
                                     "--data-dir=" + node_.data_dir.string(),
                                     "--listen=" + node_.address.text()};
    if (std::filesystem::exists(node_.data_dir / kConfigName)) {
      command.push_back("--config=" + (node_.data_dir / kConfigName).string());
    }
    command.insert(command.end(), shared_flags.begin(), shared_flags.end());
    process_ = std::make_unique<ChildProcess>(command, ChildProcess::Streams{ends[1], ends[1]},
                                              foreign_variables());
    close(ends[1]);
  }
  ~RunningNode() { close(log_); }
  RunningNode(const RunningNode&) = delete;
  RunningNode& operator=(const RunningNode&) = delete;

  const DevNode& node() const { return node_; }
  ChildProcess& process() const { return *process_; }
  int log() const { return log_; }
  const std::string& last_line() const { return last_line_; }

  // Copies up to a pipe's worth of whole lines, each under the node's name.
  void relay_log(std::ostream& out) {
    std::array<char, 65536> block;
    const auto count = read(log_, block.data(), block.size());
    for (const char byte : std::span(block.data(), std::max<ssize_t>(count, 0))) {
      if (byte != '\n') line_ += byte;
      if (byte != '\n' && line_.size() < kLongestLine) continue;
      last_line_ = std::exchange(line_, "");
      out << node_.name << " | " << printable(last_line_) << std::endl;
    }
  }

 private:
  DevNode node_;
  int log_ = -1;
  std::unique_ptr<ChildProcess> process_;
  std::string line_;
  std::string last_line_;
};

class DevCluster {
 public:
  DevCluster(const std::vector<DevNode>& nodes, const DevOptions& options, std::ostream& out)
      : out_(out) {
    sigemptyset(&stop_signals_);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&stop_signals_, number);
    sigprocmask(SIG_BLOCK, &stop_signals_, nullptr);
    std::signal(SIGCHLD, SIG_DFL);  // If inherited as ignored, exit statuses would be lost.

    std::string seeds;
    for (const auto& node : nodes) seeds += (seeds.empty() ? "" : ",") + node.address.text();
    std::vector<std::string> flags{"--seeds=" + seeds};
    if (std::getenv("GYRE_THREADS") == nullptr) {
      const auto cores = std::thread::hardware_concurrency() / static_cast<unsigned>(nodes.size());
      flags.push_back(fmt::format("--threads={}", usual_threads(cores)));
    }
    if (options.tombstone_grace) flags.push_back("--tombstone-grace=" + *options.tombstone_grace);
    for (const auto& node : nodes) {
      const auto pid = running_.emplace_back(node, flags).process().pid();
      say(fmt::format("Started {} on {}, pid {}.", node.name, node.address.text(), pid));
    }
  }

  // Returns on a signal to stop, or else with what went wrong.
  std::optional<std::string> supervise() {
    auto complain_at = Clock::now() + kSlowStart;
    bool ready = false;
    while (!stop_requested()) {
      for (auto& ended : take_turn()) {
        const std::string& name = ended.node().name;
        if (const auto departure = ended.node().departure()) {
          say(*departure + ". The others go on.");
        } else if (ready) {
          say(fmt::format("{} {}. The others go on; the next `gyre dev` brings it back.", name,
                          ending(ended)));
        } else {
          return fmt::format("{} could not start: it {}. {}", name, ending(ended),
                             ended.last_line());
        }
      }
      if (running_.empty()) return "no node is left running.";
      if (ready) continue;
      ready = std::ranges::all_of(running_, [&](const auto& child) { return serves(child); });
      if (ready) {
        explain_how_to_connect();
      } else if (Clock::now() > complain_at) {
        say("Still waiting for every node to serve; their logs above say why.");
        complain_at = Clock::time_point::max();
      }
    }
    return std::nullopt;
  }

  // A second signal, or the end of the grace, leaves the rest to the destructors' SIGKILL.
  void stop() {
    for (auto& child : running_) {
      child.process().signal(SIGTERM);
      child.process().signal(SIGCONT);
    }
    const auto deadline = Clock::now() + kStopGrace;
    while (!running_.empty() && Clock::now() < deadline && !stop_requested()) take_turn();
    running_.clear();
  }

  void say(const std::string& text) { out_ << printable(text) << std::endl; }

 private:
  static std::string ending(const RunningNode& child) {
    const int result = child.process().result().value_or(0);
    return result < 0 ? fmt::format("was killed by signal {}", -result)
                      : fmt::format("exited with status {}", result);
  }

  bool stop_requested() {
    const timespec no_wait{};
    return sigtimedwait(&stop_signals_, nullptr, &no_wait) > 0;
  }

  // Waits briefly for output, relays it, and hands back the children that have ended.
  std::list<RunningNode> take_turn() {
    std::vector<pollfd> logs;
    for (const auto& child : running_) logs.push_back({child.log(), POLLIN, 0});
    poll(logs.data(), logs.size(), kTurn.count());

    std::list<RunningNode> ended;
    for (auto next = running_.begin(); next != running_.end();) {
      const auto child = next++;
      // Asked first, so that the last words of a child that has ended are already in the pipe.
      const bool over = child->process().result().has_value();
      child->relay_log(out_);
      if (over) ended.splice(ended.end(), running_, child);
    }
    return ended;
  }

  bool serves(const RunningNode& child) const {
    try {
      Connection connection({.address = child.node().address, .timeout = 1s});
      if (!connection.admin({"info"}).at("serving").get<bool>()) return false;
      const Json status = connection.admin({"status", "0"});
      const auto usable = std::ranges::count_if(status.at("nodes"), [](const Json& node) {
        return node.at("up").get<bool>() && node.at("state") != "joining";
      });
      return usable >= std::ssize(running_);
    } catch (const std::runtime_error&) {
      return false;  // Not listening yet, or without a ring.
    }
  }

  void explain_how_to_connect() {
    const Address& first = running_.front().node().address;
    out_ << fmt::format(
                "\nThe {}-node cluster is ready. Any node takes any command:\n\n"
                "    redis-cli -p {} SET greeting hello\n"
                "    redis-cli -p {} GET greeting\n"
                "    {} status --node {}\n\n"
                "Cluster-aware clients use port {}. Ctrl-C stops it; the data stays.\n",
                running_.size(), first.port, running_.back().node().address.port,
                printable(program_invocation_name), first.text(), first.cluster_port())
         << std::endl;
  }

  std::ostream& out_;
  sigset_t stop_signals_{};
  std::list<RunningNode> running_;
};

}  // namespace

void run_dev_cluster(const DevOptions& options, const Console& console) {
  const DevPlan plan = plan_dev_cluster(options);
  for (const auto& node : plan.nodes) require_free_port(node.address);
  for (const auto& node : plan.nodes) create_if_new(node);
  for (const auto& note : plan.notes) console.out << printable(note) << '\n';

  DevCluster cluster(plan.nodes, options, console.out);
  const auto failure = cluster.supervise();
  cluster.stop();
  if (failure) throw std::runtime_error(*failure);
  cluster.say(fmt::format("Stopped. The data stays in {}.", options.data_dir.string()));
}

}  // namespace gyre
