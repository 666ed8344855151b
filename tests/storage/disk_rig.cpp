#include "tests/storage/disk_rig.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "tests/catch.hpp"

namespace gyre {

namespace fs = std::filesystem;

std::string data_key(std::size_t number) {
  return fmt::format("d{:07}", number);
}

Edits filled(std::size_t first, std::size_t count, std::size_t bytes) {
  Edits edits;
  for (auto i = first; i < first + count; ++i)
    edits[data_key(i)] = fmt::format("{:v<{}}", i, bytes);
  return edits;
}

DiskRig::DiskRig() {
  std::string pattern = fs::temp_directory_path() / "gyre-disk-XXXXXX";
  directory = ::mkdtemp(pattern.data());
}

DiskRig::~DiskRig() {
  close();
  fs::remove_all(directory);
}

void DiskRig::close() {
  disk_.reset();
  tasks_.clear();
  losses.clear();
}

void DiskRig::reopen() {
  close();
  disk_.emplace(
      directory, [this](Task task) { post(std::move(task)); }, quiet_time);
  disk_->watch_losses([this](const Loss& loss) { losses.push_back(loss); });
}

void DiskRig::post(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  ready_.notify_one();
}

void DiskRig::run_until(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("the disk took too long");
    std::unique_lock lock(mutex_);
    if (!ready_.wait_for(lock, 5ms, [&] { return !tasks_.empty(); })) continue;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

void DiskRig::begin_append(const Edits& edits) {
  const auto group = std::make_shared<Group>();
  for (const auto& [key, value] : edits) value ? group->put(key, *value) : group->erase(key);
  appended.reset();
  disk_->append(group, [this, edits](const DiskError& error) {
    appended = error;
    if (error) return;
    for (const auto& [key, value] : edits) model[key] = value;
  });
}

void DiskRig::begin_absorb() {
  absorbed.reset();
  disk_->absorb([this](const DiskError& error) { absorbed = error; });
}

void DiskRig::append(const Edits& edits) {
  begin_append(edits);
  run_until([&] { return appended.has_value(); });
  REQUIRE(appended->value_or("").empty());
}

void DiskRig::absorb() {
  begin_absorb();
  run_until([&] { return absorbed.has_value(); });
  REQUIRE(absorbed->value_or("").empty());
}

DiskError DiskRig::reclaim() {
  std::optional<DiskError> outcome;
  disk_->reclaim(span_of_all_data(), [&](const DiskError& error) { outcome = error; });
  run_until([&] { return outcome.has_value(); });
  return outcome.value_or("no outcome");
}

Edits DiskRig::random_edits(Random& random, std::size_t count, std::size_t keys) {
  Edits edits;
  for (; count > 0; --count) {
    auto& value = edits[data_key(random.below(keys))];
    if (random.chance(0.85)) value = fmt::format("{:v<{}}", ++version_, 1 + random.below(200));
  }
  if (random.chance(0.3)) edits[fmt::format("n/{}", random.below(3))] = std::to_string(++version_);
  return edits;
}

Edits DiskRig::read_all() {
  Lookup lookup;
  for (const auto& [key, value] : model) lookup.keys.push_back(key);
  std::optional<Edits> found;
  disk_->read({lookup}, [&](const DiskError& error, std::vector<Lookup> all) {
    REQUIRE(error.value_or("").empty());
    found.emplace();
    for (std::size_t i = 0; i < model.size(); ++i) found->emplace(all[0].keys[i], all[0].values[i]);
  });
  run_until([&] { return found.has_value(); });
  return found.value_or(Edits());
}

Edits DiskRig::scan_all() {
  Edits found;
  for (KeySpan rest{"", "z"}; rest.begin < rest.end;) {
    bool done = false;
    disk_->scan(rest, 50'000, [&](const DiskError& error, const ScanPage& page) {
      REQUIRE(error.value_or("").empty());
      for (const auto& [key, value] : page.entries) found.emplace(key, value);
      rest.begin = page.end;
      done = true;
    });
    run_until([&] { return done; });
  }
  for (const auto& [key, value] : model) found.try_emplace(key);
  return found;
}

Edits DiskRig::verify(const Edits& found) {
  REQUIRE(found.size() == model.size());
  Edits wrong;
  for (const auto& entry : found) {
    const std::string& key = entry.first;
    if (entry.second == model.at(key)) continue;
    const bool lost = std::ranges::any_of(
        losses, [&](const Loss& loss) { return loss.span.begin <= key && key < loss.span.end; });
    if (!lost || key.starts_with(kNotePrefix)) {
      FAIL(key << " is " << entry.second.value_or("missing") << ", not "
               << model.at(key).value_or("missing"));
    }
    wrong[key] = model.at(key);
  }
  return wrong;
}

}  // namespace gyre
