#include "node/server/run_node.hpp"

#include <sched.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>
#include <deque>
#include <random>
#include <stdexcept>

#include "node/clients/client_server.hpp"
#include "node/core/node.hpp"
#include "node/runtime/threads.hpp"
#include "node/server/data_directory.hpp"
#include "node/server/exposure.hpp"
#include "node/server/worker_thread.hpp"
#include "storage/leveldb_disk.hpp"
// After worker_thread.hpp, which knows what Asio needs first.
#include <boost/asio/ip/host_name.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>

namespace gyre {
namespace {

// Gives `gyre decommission` and the other nodes' last requests time to see the node's end.
constexpr Duration kLingerAfterLeaving = 500ms;

std::uint64_t entropy() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

void prepare_process(const NodeOptions& options) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("gyre"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_level(options.verbose ? spdlog::level::debug : spdlog::level::info);
  // Where cores are short, a thread that wakes then lets the running one finish its turn, which
  // makes for larger batches. Threads inherit this. An operator's own choice stands.
  const sched_param no_priority{};
  if (::sched_getscheduler(0) == SCHED_OTHER) ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

NodeSettings settings_of(const NodeOptions& options, const NetworkExposure& exposure) {
  NodeSettings settings{
      .address = exposure.advertised.text(),
      .description = {options.cluster_name, options.dc, options.rack, options.host_name,
                      options.weight, boost::asio::ip::host_name(),
                      options.replace.value_or(NodeId())},
      .fresh_id = make_uuid<NodeId>(entropy(), entropy()),
      .cache_bytes = options.cache_bytes,
      .tombstone_grace = options.tombstone_grace};
  for (const auto& seed : options.seeds) settings.seeds.push_back(seed.text());
  return settings;
}

// A node with one thread needs none beside its main one.
std::deque<WorkerThread> start_workers(boost::asio::io_context& main, unsigned threads) {
  std::deque<WorkerThread> workers;
  while (threads > 1 && workers.size() < threads) workers.emplace_back(main, entropy()).start();
  return workers;
}

std::vector<Worker*> pointers_to(std::deque<WorkerThread>& workers) {
  std::vector<Worker*> pointers;
  pointers.reserve(workers.size());
  for (auto& worker : workers) pointers.push_back(&worker);
  return pointers;
}

// A node on real sockets and a real disk.
class Server final : private NodeHost {
 public:
  Server(const NodeOptions& options, NetworkExposure exposure, const DataDirectory& directory)
      : options_(options),
        exposure_(std::move(exposure)),
        loop_(io_, entropy()),
        signals_(io_, SIGINT, SIGTERM),
        workers_(start_workers(
            io_, options.threads.value_or(usual_threads(std::thread::hardware_concurrency())))),
        disk_(directory.database(), [this](Task task) { boost::asio::post(io_, std::move(task)); }),
        node_(settings_of(options, exposure_), loop_, outgoing_, disk_, *this,
              pointers_to(workers_)) {}

  ~Server() override {
    for (auto& worker : workers_) worker.stop();
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // Returns why the node left its cluster, if it did.
  std::optional<Parting> run() {
    signals_.async_wait([this](const boost::system::error_code&, int) { stop(); });
    const auto keep_running = boost::asio::make_work_guard(io_);
    io_.run();
    return parting_;
  }

 private:
  void on_started() override {
    const auto& secrets = options_.secrets;
    std::vector<ClientThread> threads;
    for (auto& worker : workers_) threads.push_back({worker.io(), node_.backend(threads.size())});
    if (threads.empty()) threads.push_back({io_, node_.backend()});
    clients_.emplace(io_, exposure_.listen_ip, options_.listen.port, threads,
                     secrets ? std::optional(secrets->password) : std::nullopt);
    clients_->admit_cluster_clients(exposure_.listen_ip, options_.listen.cluster_port());
    outgoing_.network.emplace(
        io_, exposure_.listen_ip, options_.listen.peer_port(),
        secrets ? std::optional(secrets->peer_keys) : std::nullopt,
        [this](std::string_view frame) { node_.receive(frame); }, workers_.size());
    for (auto& worker : workers_) worker.open_links(*outgoing_.network);
    spdlog::info(
        "listening on {} for clients, on port {} for cluster-aware ones and on port {} for other "
        "nodes",
        options_.listen.text(), options_.listen.cluster_port(), options_.listen.peer_port());
  }

  void on_departed(Parting parting) override {
    parting_ = parting;
    loop_.after(explain_expulsion(parting) ? Duration() : kLingerAfterLeaving, [this] { stop(); });
  }

  void on_drain_requested() override { stop(); }

  // Unwinds out of run(), so that the node does nothing more.
  void on_failure(const std::string& message) override { throw std::runtime_error(message); }

  void stop() {
    if (std::exchange(stopping_, true)) return;
    spdlog::info("stopping");
    if (!clients_) return io_.stop();
    clients_->drain([this] { io_.stop(); });
  }

  const NodeOptions& options_;
  NetworkExposure exposure_;
  boost::asio::io_context io_{1};
  EventLoop loop_;
  boost::asio::signal_set signals_;
  std::deque<WorkerThread> workers_;
  LevelDbDisk disk_;
  LateNetwork outgoing_;
  Node node_;
  std::optional<ClientServer> clients_;
  std::optional<Parting> parting_;
  bool stopping_ = false;
};

}  // namespace

void run_node(const NodeOptions& options) {
  prepare_process(options);
  NetworkExposure exposure = check_exposure(options);
  DataDirectory directory(options.data_dir);
  const auto parting = Server(options, std::move(exposure), directory).run();
  if (!parting) return;
  if (const auto expulsion = explain_expulsion(*parting)) {
    directory.mark(kRemovedMark, *expulsion);
    throw std::runtime_error(*expulsion);
  }
  directory.retire();
  spdlog::info(*parting == Parting::aborted
                   ? "the join was aborted: this node is out, and what it had fetched is deleted"
                   : "decommissioned: the other nodes hold this node's data, and its copy is "
                     "deleted");
}

}  // namespace gyre
