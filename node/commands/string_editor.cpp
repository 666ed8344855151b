#include "node/commands/string_editor.hpp"

#include <algorithm>
#include <utility>

namespace gyre {

unsigned char StringEditor::byte(std::size_t offset) const {
  const auto changed = changed_.find(offset / kChunkBytes);
  const auto chunk = changed != changed_.end() ? std::string_view(changed->second)
                                               : key_.chunk(offset / kChunkBytes);
  return offset % kChunkBytes < chunk.size() ? chunk[offset % kChunkBytes] : 0;
}

void StringEditor::grow(std::size_t size) {
  size_ = std::max(size_, size);
}

void StringEditor::write(std::size_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t index = offset / kChunkBytes;
    const std::size_t chunk_bytes = std::min(kChunkBytes, size_ - index * kChunkBytes);
    const auto piece = bytes.substr(0, kChunkBytes - offset % kChunkBytes);
    const auto [chunk, is_new] = changed_.try_emplace(index);
    if (is_new && piece.size() != chunk_bytes) chunk->second = key_.chunk(index);
    chunk->second.resize(chunk_bytes);
    chunk->second.replace(offset % kChunkBytes, piece.size(), piece);
    offset += piece.size();
    bytes.remove_prefix(piece.size());
  }
}

void StringEditor::save() {
  if (!exists() || size_ != key_.size() || !changed_.empty())
    key_.patch(size_, std::move(changed_));
}

}  // namespace gyre
