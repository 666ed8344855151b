#include "storage/record.hpp"

#include <boost/endian/buffers.hpp>
#include <cstring>

namespace gyre {
namespace {

struct RecordHeader {
  char format;
  char has_body;
  boost::endian::big_uint32_buf_t epoch;
  boost::endian::big_uint64_buf_t counter;
  boost::endian::big_uint32_buf_t node;
  boost::endian::big_uint32_buf_t boot;
};
static_assert(sizeof(RecordHeader) == kRecordHeaderBytes);

}  // namespace

void append_record(std::string& bytes, const Record& record) {
  RecordHeader header{kDataFormat, static_cast<char>(record.body.has_value())};
  header.epoch = record.version.epoch;
  header.counter = record.version.counter;
  header.node = static_cast<std::uint32_t>(record.version.node);
  header.boot = record.version.boot;
  bytes.append(reinterpret_cast<const char*>(&header), sizeof header);
  if (record.body) bytes += *record.body;
}

std::string encode_record(const Record& record) {
  std::string bytes;
  append_record(bytes, record);
  return bytes;
}

std::optional<RecordView> view_record(std::string_view bytes) {
  RecordHeader header{};
  if (bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes.remove_prefix(sizeof header);
  RecordView record{{header.epoch.value(), header.counter.value(),
                     MemberNumber{header.node.value()}, header.boot.value()}};
  if (header.format != kDataFormat || !record.version.well_formed()) return std::nullopt;
  if (header.has_body == 1) {
    record.body = bytes;
  } else if (header.has_body != 0 || !bytes.empty()) {
    return std::nullopt;
  }
  return record;
}

std::optional<Record> decode_record(std::string_view bytes) {
  const auto view = view_record(bytes);
  if (!view) return std::nullopt;
  return Record{view->version, std::optional<std::string>(view->body)};
}

}  // namespace gyre
