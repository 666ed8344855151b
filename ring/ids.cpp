#include "ring/ids.hpp"

#include <boost/endian/conversion.hpp>
#include <boost/uuid/string_generator.hpp>
#include <boost/uuid/uuid.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <stdexcept>

namespace gyre {

std::string uuid_text(std::uint64_t high, std::uint64_t low) {
  boost::uuids::uuid id{};
  boost::endian::store_big_u64(id.begin(), high);
  boost::endian::store_big_u64(id.begin() + 8, low);
  return boost::uuids::to_string(id);
}

std::optional<NodeId> parse_node_id(std::string_view text) {
  try {
    const auto uuid = boost::uuids::string_generator()(text.begin(), text.end());
    const NodeId id{boost::endian::load_big_u64(uuid.begin()),
                    boost::endian::load_big_u64(uuid.begin() + 8)};
    return id ? std::optional(id) : std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace gyre
