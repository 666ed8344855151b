#include <arpa/inet.h>
#include <nghttp2/nghttp2.h>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <stdexcept>

#include "tests/bench/load_client/data.hpp"
#include "tests/bench/load_client/protocol.hpp"

namespace gyre::bench {
namespace {

// Field numbers, from etcd's rpc.proto and kv.proto. A Range is linearizable unless it sets a
// field to say otherwise.
constexpr protozero::pbf_tag_type kKey = 1;             // PutRequest, RangeRequest and KeyValue
constexpr protozero::pbf_tag_type kPutValue = 2;        // PutRequest
constexpr protozero::pbf_tag_type kTxnSuccess = 2;      // TxnRequest
constexpr protozero::pbf_tag_type kOperationPut = 2;    // RequestOp
constexpr protozero::pbf_tag_type kResponseHeader = 1;  // Every response
constexpr protozero::pbf_tag_type kRangePairs = 2;      // RangeResponse
constexpr protozero::pbf_tag_type kTxnSucceeded = 2;    // TxnResponse
constexpr protozero::pbf_tag_type kPairValue = 5;       // KeyValue

// gRPC puts before a message one byte that says if it is compressed, and its length in four.
constexpr std::size_t kPrefixSize = 5;

constexpr std::string_view kRange = "/etcdserverpb.KV/Range";
constexpr std::string_view kPut = "/etcdserverpb.KV/Put";
constexpr std::string_view kTxn = "/etcdserverpb.KV/Txn";

struct Call {
  std::string_view method;
  std::uint64_t key = 0;
  std::string request;
  std::size_t sent = 0;
  std::string response;
  bool succeeded = false;
  std::string complaint;
};

template <typename Result>
Result checked(Result result) {
  if (result < 0) throw std::runtime_error(nghttp2_strerror(static_cast<int>(result)));
  return result;
}

std::string_view as_text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// Both must be constants, as nghttp2 does not copy them.
nghttp2_nv header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(),
          NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE};
}

// Empty if the message has no such field.
std::string_view field_of(std::string_view message, protozero::pbf_tag_type field) {
  protozero::pbf_reader reader(message.data(), message.size());
  if (!reader.next(field, protozero::pbf_wire_type::length_delimited)) return {};
  const auto bytes = reader.get_view();
  return {bytes.data(), bytes.size()};
}

Call& call_of(nghttp2_session* session, std::int32_t stream) {
  return *static_cast<Call*>(nghttp2_session_get_stream_user_data(session, stream));
}

ssize_t read_request(nghttp2_session*, std::int32_t, std::uint8_t* buffer, std::size_t room,
                     std::uint32_t* flags, nghttp2_data_source* source, void*) {
  auto& call = *static_cast<Call*>(source->ptr);
  const auto count = call.request.copy(reinterpret_cast<char*>(buffer), room, call.sent);
  call.sent += count;
  if (call.sent == call.request.size()) *flags |= NGHTTP2_DATA_FLAG_EOF;
  return static_cast<ssize_t>(count);
}

int on_header(nghttp2_session* session, const nghttp2_frame* frame, const std::uint8_t* name,
              std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
              std::uint8_t, void*) {
  auto& call = call_of(session, frame->hd.stream_id);
  if (as_text(name, name_size) == "grpc-status") call.succeeded = as_text(value, value_size) == "0";
  if (as_text(name, name_size) == "grpc-message") call.complaint = as_text(value, value_size);
  return 0;
}

int on_data(nghttp2_session* session, std::uint8_t, std::int32_t stream, const std::uint8_t* data,
            std::size_t size, void*) {
  call_of(session, stream).response += as_text(data, size);
  return 0;
}

int on_close(nghttp2_session*, std::int32_t, std::uint32_t, void* open_streams) {
  --*static_cast<std::size_t*>(open_streams);
  return 0;
}

class Etcd final : public Protocol {
 public:
  Etcd(const EtcdSettings& settings, Tally& tally) : settings_(settings), tally_(tally) {
    nghttp2_session_callbacks* callbacks = nullptr;
    checked(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    checked(nghttp2_session_client_new(&session_, callbacks, &open_streams_));
    nghttp2_session_callbacks_del(callbacks);

    // So that flow control never holds a reply back.
    constexpr std::int32_t kWindow = 1 << 30;
    const std::array<nghttp2_settings_entry, 2> entries{
        {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindow}, {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
    checked(nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, entries.data(), entries.size()));
    checked(nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, kWindow));
  }

  Etcd(const Etcd&) = delete;
  Etcd& operator=(const Etcd&) = delete;
  ~Etcd() override { nghttp2_session_del(session_); }

  void send(std::span<const Request> requests, std::string& output) override {
    const auto each = settings_.transactions ? requests.size() : 1;
    open_streams_ = unchecked_ = requests.size() / each;
    if (calls_.size() < unchecked_) calls_.resize(unchecked_);
    for (std::size_t i = 0; i < unchecked_; ++i) {
      encode(requests.subspan(i * each, each), calls_[i]);
      submit(calls_[i]);
    }
    flush(output);
  }

  std::size_t receive(std::string_view input, std::string& output) override {
    const auto used = checked(nghttp2_session_mem_recv(
        session_, reinterpret_cast<const std::uint8_t*>(input.data()), input.size()));
    flush(output);
    for (; answered() && unchecked_ > 0; --unchecked_) {
      const auto& call = calls_[unchecked_ - 1];
      if (!is_right(call)) tally_.count_error(call.succeeded ? call.response : call.complaint);
    }
    return used;
  }

  bool answered() const override { return open_streams_ == 0; }

 private:
  void encode(std::span<const Request> requests, Call& call) {
    call.key = requests.front().key;
    call.request.assign(kPrefixSize, '\0');
    protozero::pbf_writer message(call.request);
    if (settings_.transactions) {
      call.method = kTxn;
      for (const auto& request : requests) {
        protozero::pbf_writer operation(message, kTxnSuccess);
        protozero::pbf_writer put(operation, kOperationPut);
        add_fields(request, put);
      }
    } else {
      call.method = requests.front().writes() ? kPut : kRange;
      add_fields(requests.front(), message);
    }
    const auto length = htonl(call.request.size() - kPrefixSize);
    std::memcpy(&call.request[1], &length, sizeof length);
  }

  void add_fields(const Request& request, protozero::pbf_writer& message) {
    const KeyName name(request.key);
    message.add_bytes(kKey, name.view().data(), name.view().size());
    if (!request.writes()) return;
    value_.clear();
    append_value(value_, request.key, request.salt, settings_.value_size);
    message.add_bytes(kPutValue, value_);
  }

  void submit(Call& call) {
    call.sent = 0;
    call.response.clear();
    call.succeeded = false;
    call.complaint = "the stream closed without a status";
    const std::array headers{header(":method", "POST"),
                             header(":scheme", "http"),
                             header(":path", call.method),
                             header(":authority", "127.0.0.1"),
                             header("content-type", "application/grpc"),
                             header("te", "trailers")};
    const nghttp2_data_provider body{{.ptr = &call}, read_request};
    checked(
        nghttp2_submit_request(session_, nullptr, headers.data(), headers.size(), &body, &call));
  }

  void flush(std::string& output) {
    const std::uint8_t* bytes = nullptr;
    while (const auto size = checked(nghttp2_session_mem_send(session_, &bytes))) {
      output += as_text(bytes, size);
    }
  }

  bool is_right(const Call& call) const {
    if (!call.succeeded || call.response.size() < kPrefixSize) return false;
    const auto message = std::string_view(call.response).substr(kPrefixSize);
    if (call.method == kPut) return !field_of(message, kResponseHeader).empty();
    if (call.method == kTxn) {
      protozero::pbf_reader reader(message.data(), message.size());
      return reader.next(kTxnSucceeded, protozero::pbf_wire_type::varint) && reader.get_bool();
    }
    const auto pair = field_of(message, kRangePairs);
    return field_of(pair, kKey) == KeyName(call.key).view() &&
           is_value_of(call.key, settings_.value_size, field_of(pair, kPairValue));
  }

  EtcdSettings settings_;
  Tally& tally_;
  nghttp2_session* session_ = nullptr;
  std::vector<Call> calls_;  // Kept between pipelines for their buffers.
  std::size_t open_streams_ = 0;
  std::size_t unchecked_ = 0;
  std::string value_;
};

}  // namespace

std::unique_ptr<Protocol> make_etcd(const EtcdSettings& settings, Tally& tally) {
  return std::make_unique<Etcd>(settings, tally);
}

}  // namespace gyre::bench
