#include "storage/ledger.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <boost/endian/buffers.hpp>
#include <cstring>
#include <random>

#include "storage/codec.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;
using Word = boost::endian::little_uint64_buf_t;

constexpr std::size_t kMostLosses = 128;
constexpr std::size_t kMostBoundBytes = 48;

// Allocated beyond the facts, for them to grow into on a full disk.
constexpr std::uint64_t kSpareBytes = std::uint64_t{32} << 10U;

struct CopyHeader {
  Word version;
  Word length;
  Word checksum;
};

CopyHeader copy_header_of(std::string_view body, std::uint64_t version) {
  return {Word(version), Word(body.size()),
          Word(XXH3_64bits_withSeed(body.data(), body.size(), version))};
}

struct Copy {
  std::uint64_t version = 0;
  Facts facts;
};

std::optional<Copy> read_copy(const fs::path& path) {
  const std::string content = readable_content(path);
  CopyHeader header{};
  if (content.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, content.data(), sizeof header);
  const auto body = std::string_view(content).substr(sizeof header, header.length.value());
  if (!content.starts_with(bytes_of(copy_header_of(body, header.version.value()))))
    return std::nullopt;
  auto facts = body.starts_with(kDataFormat) ? codec::decode<Facts>(body.substr(1)) : std::nullopt;
  if (!facts) throw std::runtime_error("it is in a format that this version of Gyre does not know");
  return Copy{header.version.value(), std::move(*facts)};
}

bool holds_data(const fs::path& directory) {
  return std::any_of(fs::directory_iterator(directory), {}, [](const fs::directory_entry& entry) {
    return entry.path().extension() == ".ldb" ||
           entry.path().filename().string().starts_with("journal-");
  });
}

KeySpan with_short_bounds(KeySpan span) {
  span.begin.resize(std::min(span.begin.size(), kMostBoundBytes));
  if (span.end.size() <= kMostBoundBytes) return span;
  const auto last = span.end.find_last_not_of('\xFF', kMostBoundBytes - 1);
  if (last == std::string::npos) return span;
  span.end.resize(last + 1);
  span.end.back() = static_cast<char>(static_cast<unsigned char>(span.end.back()) + 1);
  return span;
}

}  // namespace

void Facts::take_notes(const Group& group) {
  group.for_each([&](const Edit& edit) {
    if (!is_note(edit.key)) return;
    auto at = std::ranges::lower_bound(notes, edit.key, {}, &Note::key);
    if (at != notes.end() && at->key == edit.key) at = notes.erase(at);
    if (edit.value) notes.insert(at, {std::string(edit.key), std::string(*edit.value)});
  });
}

void Facts::add_losses(const std::vector<KeySpan>& spans, const std::string& cause) {
  for (const auto& span : spans) losses.push_back({++last_loss, with_short_bounds(span), cause});
  while (losses.size() > kMostLosses) {
    std::ranges::sort(losses, {}, [](const Loss& loss) { return loss.span.begin; });
    std::vector<Loss> merged;
    for (std::size_t i = 0; i < losses.size(); i += 2) {
      const auto& next = losses[std::min(i + 1, losses.size() - 1)];
      merged.push_back({++last_loss,
                        {losses[i].span.begin, std::max(losses[i].span.end, next.span.end)},
                        next.cause});
    }
    losses = std::move(merged);
  }
}

Ledger::Ledger(fs::path directory, Space& space, Callback<std::vector<Loss>> on_losses)
    : directory_(std::move(directory)), space_(space), on_losses_(std::move(on_losses)) {
  for (const std::size_t index : {0U, 1U}) {
    auto copy = read_copy(path_of(index));
    if (!copy || copy->version <= version_) continue;
    version_ = copy->version;
    facts_ = std::move(copy->facts);
    best_copy_ = index;
  }
  if (version_ > 0) {
    // A process that was killed may have left it in the page cache alone.
    File(path_of(best_copy_), O_RDONLY).sync();
  } else if (holds_data(directory_)) {
    throw Damage("notes-0 and notes-1, which say who this node is, are both damaged or missing");
  } else {
    std::random_device entropy;
    facts_.salt = std::uniform_int_distribution<std::uint64_t>()(entropy);
  }
}

fs::path Ledger::path_of(std::size_t copy) const {
  return directory_ / fmt::format("notes-{}", copy);
}

std::optional<std::string> Ledger::note(std::string_view key) const {
  const std::lock_guard lock(mutex_);
  const auto at = std::ranges::find(facts_.notes, key, &Facts::Note::key);
  return at == facts_.notes.end() ? std::nullopt : std::optional(at->value);
}

void Ledger::update(absl::FunctionRef<void(Facts&)> change) {
  space_.insist([&] {
    const std::lock_guard lock(mutex_);
    Facts changed = facts_;
    change(changed);
    save(changed);
    std::swap(facts_, changed);
    if (facts_.last_loss != changed.last_loss) on_losses_(facts_.losses);
  });
}

void Ledger::save(const Facts& facts) {
  std::string body{kDataFormat};
  codec::append(body, facts);
  const CopyHeader header = copy_header_of(body, ++version_);
  const std::uint64_t needed = sizeof header + body.size();

  // Opened anew each time, so that a copy that was deleted comes back.
  const std::array order{1 - best_copy_, best_copy_};
  std::array<std::optional<File>, 2> files;
  for (const auto copy : order) {
    File& file = files[copy].emplace(path_of(copy), O_RDWR | O_CREAT);
    const auto size = file.size();
    if (size == 0) sync_directory(directory_);
    if (size >= needed + kSpareBytes / 2) continue;
    try {
      file.allocate(needed + kSpareBytes);
    } catch (const NoRoom&) {
      if (size < needed) throw;
    }
  }
  for (const auto copy : order) {
    files[copy]->write(0, {bytes_of(header), body});
    files[copy]->sync();
    best_copy_ = copy;
  }
}

}  // namespace gyre
