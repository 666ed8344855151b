#pragma once

#include <memory>
#include <string>
#include <vector>

#include "node/core/node.hpp"
#include "tests/simulator/sim_client.hpp"
#include "tests/simulator/sim_disk.hpp"
#include "tests/simulator/sim_network.hpp"

namespace gyre {

inline constexpr const char* kRingNote = "n/ring";

// A simulated computer that runs one real Node. Its drive outlives each run.
class Machine final : private Runtime, private Network, private NodeHost {
 public:
  Machine(Scheduler& scheduler, SimNetwork& network, int index, NodeSettings settings);
  ~Machine() override;

  static std::string address_of(int index) { return "n" + std::to_string(index) + kPort; }
  static std::optional<int> index_of(std::string_view address);

  NodeSettings settings;
  Drive drive;
  Platter& platter = drive.platter;
  Room& room = drive.room;  // With none an append waits. Unless it is ample, an absorb may wait.
  Duration clock_error{};
  std::size_t most_page_entries = 1000;
  std::vector<unsigned> thread_counts{1};  // Each start takes one at random.
  Duration most_sync = SimDisk::kMostSync;

  void start();
  void cut_power();  // Unsynced writes vanish, and clients lose their connections.
  void freeze();     // Like SIGSTOP: what arrives waits.
  void thaw();

  // Whether running or not: each entry of the span but for notes is kept, missing, or back at an
  // older value, at random. So is when the disk notices, unless that is given.
  void damage(const KeySpan& span, std::optional<Notice> notice = std::nullopt);

  // Includes those not yet noticed, and forgotten ones that a power cut could bring back.
  std::vector<Loss> losses() const;

  // From the notes on the platter. Empty if it has no ring, or is not in it.
  std::optional<Ring> stored_ring() const;
  std::optional<Member> stored_member() const;
  void store_ring(const Ring& ring);  // While it is switched off.

  // Since the machine was made.
  std::uint64_t scans() const { return drive.counts.scans; }
  std::uint64_t scanned_bytes() const { return drive.counts.scanned_bytes; }

  bool powered() const { return run_ != nullptr; }
  bool frozen() const { return process_.frozen; }
  bool departed() const { return parting_.has_value(); }
  const std::optional<Parting>& parting() const { return parting_; }
  const std::string& failure() const { return failure_; }  // Why it stopped by itself.
  const std::vector<std::string>& warnings() const { return warnings_; }
  SimDisk& disk();

  void deliver(std::string frame);
  void send_commands(const std::vector<Words>& pipeline, OnReplies done);

 private:
  struct Run;

  static constexpr const char* kPort = ":7379";

  Instant now() const override;
  WallTime wall_time() const override;
  Random& random() override { return scheduler_.random(); }
  void after(Duration delay, Task task) override;
  void defer(Task task) override;
  void log(Severity severity, const std::string& message) override;

  void send(const std::string& address, Lane lane, std::string frame) override;

  void on_started() override;
  void on_departed(Parting parting) override;
  void on_drain_requested() override {
    after(Duration(), [this] { cut_power(); });
  }
  void on_failure(const std::string& message) override;

  Scheduler& scheduler_;
  SimNetwork& network_;
  int index_;
  Scheduler::Process process_;
  Duration monotonic_offset_{};
  std::vector<Task> deferred_;
  std::vector<Task> ending_turn_;
  std::optional<Parting> parting_;
  std::string failure_;
  std::vector<std::string> warnings_;
  std::unique_ptr<Run> run_;
};

}  // namespace gyre
