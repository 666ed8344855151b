#include "tests/simulator/drive.hpp"

#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMostFormerValues = 4;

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

void Drive::write(const Group& group, Random& random) {
  group.for_each([&](const Edit& edit) {
    auto former = apply_edit(edit, platter);
    if (on_edit) on_edit(edit);
    if (!former) return;
    auto at = former_values_.find(edit.key);
    if (at == former_values_.end()) at = former_values_.try_emplace(std::string(edit.key)).first;
    auto& values = at->second;
    (values.size() < kMostFormerValues ? values.emplace_back() : random.pick(values)) =
        std::move(*former);
  });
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
