#include "ring/ids.hpp"

#include <boost/endian/conversion.hpp>
#include <boost/uuid/uuid.hpp>
#include <boost/uuid/uuid_io.hpp>

namespace gyre {

std::string uuid_text(std::uint64_t high, std::uint64_t low) {
  boost::uuids::uuid id{};
  boost::endian::store_big_u64(id.begin(), high);
  boost::endian::store_big_u64(id.begin() + 8, low);
  return boost::uuids::to_string(id);
}

}  // namespace gyre
