#pragma once

#include <memory>
#include <string>
#include <vector>

#include "node/core/node.hpp"
#include "tests/simulator/sim_client.hpp"
#include "tests/simulator/sim_disk.hpp"
#include "tests/simulator/sim_network.hpp"

namespace gyre {

// A simulated computer that runs one real Node. Its platter outlives each run.
class Machine final : private Runtime, private Network, private NodeHost {
 public:
  Machine(Scheduler& scheduler, SimNetwork& network, int index, NodeSettings settings);
  ~Machine() override;

  static std::string address_of(int index) { return "n" + std::to_string(index) + ":7379"; }

  NodeSettings settings;
  Platter platter;
  Duration clock_error{};
  std::size_t most_page_entries = 1000;

  void start();
  void cut_power();  // Unsynced writes vanish, and clients lose their connections.
  void freeze();     // Like SIGSTOP: what arrives waits.
  void thaw();

  bool powered() const { return run_ != nullptr; }
  bool frozen() const { return frozen_; }
  bool departed() const { return departed_; }
  const std::string& failure() const { return failure_; }  // Why it stopped by itself.
  const std::vector<std::string>& warnings() const { return warnings_; }
  SimDisk& disk();

  void deliver(std::string frame);
  void send_commands(const std::vector<Words>& pipeline, OnReplies done);

 private:
  struct Run;

  Instant now() const override;
  WallTime wall_time() const override;
  Random& random() override { return scheduler_.random(); }
  void after(Duration delay, Task task) override;
  void defer(Task task) override;
  void log(Severity severity, const std::string& message) override;

  void send(const std::string& address, Lane lane, std::string frame) override;

  void on_started() override;
  void on_departed() override;
  void on_failure(const std::string& message) override;

  Scheduler& scheduler_;
  SimNetwork& network_;
  int index_;
  std::uint64_t runs_ = 0;  // Changes with the power, which voids the tasks of earlier runs.
  Duration monotonic_offset_{};
  bool frozen_ = false;
  std::vector<Task> held_;
  std::vector<Task> deferred_;
  bool departed_ = false;
  std::string failure_;
  std::vector<std::string> warnings_;
  std::unique_ptr<Run> run_;
};

}  // namespace gyre
