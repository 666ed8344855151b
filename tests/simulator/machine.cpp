#include "tests/simulator/machine.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "storage/codec.hpp"
#include "tests/simulator/log.hpp"
#include "tests/simulator/sim_worker.hpp"

namespace gyre {
namespace {

constexpr WallTime kSimulationStart{1'800'000'000s};

template <typename Note>
std::optional<Note> read_note(const Platter& platter, std::string_view key) {
  const auto found = platter.find(key);
  if (found == platter.end()) return std::nullopt;
  return codec::decode<Note>(std::string_view(found->second).substr(1));
}

}  // namespace

struct Machine::Run {
  explicit Run(Machine& machine)
      : disk(machine, machine.drive),
        node(machine.settings, machine, machine, disk, machine, make_workers(machine)) {}

  std::vector<Worker*> make_workers(Machine& machine) {
    const unsigned threads = machine.random().pick(machine.thread_counts);
    Runtime& main = machine;
    Network& network = machine;
    std::vector<Worker*> made;
    while (threads > 1 && made.size() < threads)
      made.push_back(&workers.emplace_back(main, network));
    return made;
  }

  std::deque<SimWorker> workers;
  SimDisk disk;
  Node node;
  std::deque<SessionHost> sessions;  // For each thread that serves clients.
  std::vector<std::shared_ptr<SimClient>> clients;
};

Machine::Machine(Scheduler& scheduler, SimNetwork& network, int index, NodeSettings settings)
    : settings(std::move(settings)), scheduler_(scheduler), network_(network), index_(index) {}

Machine::~Machine() {
  cut_power();
}

std::optional<int> Machine::index_of(std::string_view address) {
  if (!address.starts_with('n')) return std::nullopt;
  std::uint16_t index = 0;
  const auto [rest, error] = std::from_chars(address.begin() + 1, address.end(), index);
  if (error != std::errc() || std::string_view(rest, address.end()) != kPort) return std::nullopt;
  return index;
}

void Machine::start() {
  if (powered()) return;
  failure_.clear();
  monotonic_offset_ = random().between(0s, 1000h);
  const auto high = random().next();
  settings.fresh_id = make_uuid<NodeId>(high, random().next());
  run_ = std::make_unique<Run>(*this);
  run_->disk.most_page_entries = most_page_entries;
  run_->disk.most_sync = most_sync;
}

void Machine::cut_power() {
  if (!powered()) return;
  ++process_.life;
  const auto run = std::move(run_);
  for (const auto& client : run->clients) client->hang_up();
  process_.frozen = false;
  process_.held.clear();
  deferred_.clear();
}

void Machine::freeze() {
  process_.frozen = powered();
}

void Machine::thaw() {
  process_.frozen = false;
  for (auto& task : std::exchange(process_.held, {})) after(0us, std::move(task));
}

void Machine::damage(const KeySpan& span, std::optional<Notice> notice) {
  if (!notice) notice = random().chance(0.5) ? Notice::at_once : Notice::when_read;
  powered() ? disk().damage(span, *notice) : drive.damage(platter, span, *notice, random());
}

std::vector<Loss> Machine::losses() const {
  std::vector<Loss> losses;
  losses.reserve(drive.damages.size());
  for (const auto& damage : drive.damages) losses.push_back(damage.loss);
  return losses;
}

std::optional<Ring> Machine::stored_ring() const {
  return read_note<Ring>(platter, kRingNote);
}

void Machine::store_ring(const Ring& ring) {
  codec::append(platter[kRingNote] = {kDataFormat}, ring);
}

std::optional<Member> Machine::stored_member() const {
  const auto ring = stored_ring();
  if (!ring) return std::nullopt;
  const NodeId id = read_note<Identity>(platter, "n/identity").value().id;
  const Member* self = find_member(ring->members, id);
  return self == nullptr ? std::nullopt : std::optional(*self);
}

SimDisk& Machine::disk() {
  return run_->disk;
}

void Machine::deliver(std::string frame) {
  if (!powered() || !failure_.empty()) return;
  if (!frozen()) return run_->node.receive(frame);
  process_.held.emplace_back([this, frame = std::move(frame)] { run_->node.receive(frame); });
}

void Machine::send_commands(const std::vector<Words>& pipeline, OnReplies done) {
  if (!powered() || run_->sessions.empty()) {
    return done({pipeline.size(), {Call::Status::not_applied, "connection refused"}});
  }
  std::erase_if(run_->clients, [](const auto& client) { return client->finished(); });
  const std::size_t thread = random().below(run_->sessions.size());
  Runtime& runtime = run_->workers.empty() ? *this : run_->workers[thread].runtime();
  run_->clients.push_back(
      std::make_shared<SimClient>(runtime, run_->sessions[thread], std::move(done)));
  run_->clients.back()->send(pipeline);
}

Instant Machine::now() const {
  return Instant(scheduler_.now() + monotonic_offset_);
}

WallTime Machine::wall_time() const {
  return kSimulationStart + scheduler_.now() + clock_error;
}

void Machine::after(Duration delay, Task task) {
  scheduler_.after(delay, process_, std::move(task));
}

// A turn lasts a moment, so that it can take in several events as a real one does.
void Machine::defer(Task task) {
  deferred_.push_back(std::move(task));
  if (deferred_.size() > 1) return;
  after(random().between(1us, 30us), [this] {
    ending_turn_.swap(deferred_);
    for (auto& next : ending_turn_) next();
    ending_turn_.clear();
  });
}

void Machine::log(Severity severity, const std::string& message) {
  if (severity == Severity::warning) warnings_.push_back(message);
  sim_log(scheduler_, "n{} {}", index_, message);
}

void Machine::send(const std::string& address, Lane lane, std::string frame) {
  if (const auto to = index_of(address)) network_.send(index_, *to, lane, std::move(frame));
}

void Machine::on_started() {
  for (std::size_t thread = 0; thread < std::max<std::size_t>(run_->workers.size(), 1); ++thread) {
    run_->sessions.push_back({run_->node.backend(thread)});
  }
}

void Machine::on_departed(Parting parting) {
  parting_ = parting;
  after(500ms, [this] { cut_power(); });
}

void Machine::on_failure(const std::string& message) {
  failure_ = message;
  log(Severity::warning, message);
  after(0us, [this] { cut_power(); });
}

}  // namespace gyre
