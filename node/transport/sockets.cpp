#include "node/transport/sockets.hpp"

#include <fcntl.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

// Asio 1.74 needs <utility> first.
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>

#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

// cppzmq would throw when a signal interrupts a call.
template <typename Call>
bool succeeds(Call call) {
  while (call() < 0) {
    if (zmq_errno() != EINTR) return false;
  }
  return true;
}

}  // namespace

zmq::socket_t make_socket(zmq::context_t& context, zmq::socket_type type) {
  zmq::socket_t socket(context, type);
  socket.set(zmq::sockopt::linger, 0);
  return socket;
}

bool try_send(zmq::socket_t& socket, zmq::message_t& message, int flags) {
  return succeeds(
      [&] { return zmq_msg_send(message.handle(), socket.handle(), flags | ZMQ_DONTWAIT); });
}

bool try_receive(zmq::socket_t& socket, zmq::message_t& message) {
  return succeeds([&] { return zmq_msg_recv(message.handle(), socket.handle(), ZMQ_DONTWAIT); });
}

bool is_writable(zmq::socket_t& socket) {
  int events = 0;
  std::size_t size = sizeof events;
  return succeeds([&] { return zmq_getsockopt(socket.handle(), ZMQ_EVENTS, &events, &size); }) &&
         (events & ZMQ_POLLOUT) != 0;
}

class SocketWatch::State : public std::enable_shared_from_this<State> {
 public:
  State(boost::asio::io_context& io, int descriptor, std::function<Next()> serve)
      : io_(io), descriptor_(io, descriptor), serve_(std::move(serve)) {}

  void schedule(Next next) {
    auto resume = [weak = weak_from_this()](const boost::system::error_code& /*error*/ = {}) {
      if (const auto self = weak.lock()) self->schedule(self->serve_());
    };
    switch (next) {
      case Next::wait:
        descriptor_.async_wait(boost::asio::posix::descriptor_base::wait_read, std::move(resume));
        break;
      case Next::resume_after_others:
        boost::asio::post(io_, std::move(resume));
        break;
      case Next::stop:
        descriptor_.close();
        break;
    }
  }

 private:
  boost::asio::io_context& io_;
  boost::asio::posix::stream_descriptor descriptor_;
  std::function<Next()> serve_;
};

SocketWatch::SocketWatch(boost::asio::io_context& io, zmq::socket_t& socket,
                         std::function<Next()> serve) {
  // Asio closes the descriptor that it is given, and ZeroMQ its own.
  const int copy = fcntl(socket.get(zmq::sockopt::fd), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) throw zmq::error_t();
  state_ = std::make_shared<State>(io, copy, std::move(serve));
  state_->schedule(Next::resume_after_others);
}

SocketMonitor::SocketMonitor(zmq::context_t& context, zmq::socket_t& socket, int kinds)
    : socket_(socket), reader_(make_socket(context, zmq::socket_type::pair)) {
  static std::atomic<std::uint64_t> serial{0};
  const std::string endpoint = "inproc://monitor-" + std::to_string(++serial);
  // ZeroMQ's I/O thread blocks on an event that it cannot deliver, so set no limit.
  reader_.set(zmq::sockopt::rcvhwm, 0);
  if (zmq_socket_monitor(socket.handle(), endpoint.c_str(), kinds) != 0) throw zmq::error_t();
  reader_.connect(endpoint);
}

SocketMonitor::~SocketMonitor() {
  // For the same reason, stop the events before their reader closes.
  zmq_socket_monitor(socket_.handle(), nullptr, 0);
}

std::optional<SocketMonitor::Event> SocketMonitor::next() {
  zmq::message_t header;
  zmq::message_t endpoint;
  if (!try_receive(reader_, header) || !try_receive(reader_, endpoint)) return std::nullopt;
  Event event;
  INVARIANT(header.size() == sizeof event.kind + sizeof event.detail);
  std::memcpy(&event.kind, header.data(), sizeof event.kind);
  std::memcpy(&event.detail, header.data<char>() + sizeof event.kind, sizeof event.detail);
  return event;
}

}  // namespace gyre
