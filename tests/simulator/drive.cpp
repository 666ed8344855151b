#include "tests/simulator/drive.hpp"

#include <xxhash.h>

#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMostFormerValues = 4;

std::uint64_t digest_of(std::string_view key, std::string_view value) {
  return XXH3_64bits_withSeed(value.data(), value.size(), XXH3_64bits(key.data(), key.size()));
}

std::uint64_t digest_of(const Platter& entries) {
  std::uint64_t sum = 0;
  for (const auto& [key, value] : entries) sum += digest_of(key, value);
  return sum;
}

}  // namespace

std::optional<std::string> apply_edit(const Edit& edit, Platter& entries) {
  const auto at = entries.lower_bound(edit.key);
  if (at == entries.end() || at->first != edit.key) {
    if (edit.value) entries.emplace_hint(at, edit.key, *edit.value);
    return std::nullopt;
  }
  if (edit.value) return std::exchange(at->second, std::string(*edit.value));
  return std::move(entries.extract(at).mapped());
}

void Drive::write(const Group& group, std::uint64_t segment, Random& random) {
  files.segment(segment) += group.bytes();
  group.for_each([&](const Edit& edit) {
    if (is_note(edit.key)) apply_edit(edit, files.tables);
    if (edit.value) digest_ += digest_of(edit.key, *edit.value);
    auto former = apply_edit(edit, platter);
    if (on_edit) on_edit(edit);
    if (!former) return;
    digest_ -= digest_of(edit.key, *former);
    auto at = former_values_.find(edit.key);
    if (at == former_values_.end()) at = former_values_.try_emplace(std::string(edit.key)).first;
    auto& values = at->second;
    (values.size() < kMostFormerValues ? values.emplace_back() : random.pick(values)) =
        std::move(*former);
  });
}

void Drive::adopt_alterations() {
  const auto digest = digest_of(platter);
  if (std::exchange(digest_, digest) != digest) files = {.tables = platter};
}

void Drive::damage_tables(const KeySpan& span, Random& random) {
  const auto replay = [&](std::uint64_t segment, Platter& entries) {
    for_each_edit(files.segment(segment), [&](const Edit& edit) {
      if (!is_note(edit.key)) apply_edit(edit, entries);
    });
  };
  damage(files.tables, span, Notice::when_read, random);
  replay(files.checkpoint, files.tables);
  platter = files.tables;
  replay(files.checkpoint + 1, platter);
  digest_ = digest_of(platter);
}

void Drive::damage(Platter& entries, const KeySpan& span, Notice notice, Random& random) {
  const auto is_hit = [&](const std::string& key) {
    return key >= span.begin && key < span.end && !key.starts_with(kNotePrefix) &&
           random.chance(0.5);
  };
  std::erase_if(entries, [&](const auto& entry) { return is_hit(entry.first); });
  for (const auto& [key, values] : former_values_) {
    if (is_hit(key)) entries[key] = random.pick(values);
  }
  damages.push_back({{++losses_, span, "simulated damage"},
                     notice == Notice::at_once ? Damage::State::reported : Damage::State::hidden});
}

}  // namespace gyre
