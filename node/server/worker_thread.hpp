#pragma once

#include <optional>
#include <semaphore>
#include <thread>

#include "node/runtime/worker.hpp"
#include "node/server/event_loop.hpp"
#include "node/transport/zmq_network.hpp"

namespace gyre {

// The sockets open only once the node has accepted its data directory.
struct LateNetwork final : Network {
  std::optional<ZmqNetwork> network;

  void send(const std::string& address, Lane lane, std::string frame) override {
    if (network) network->send(address, lane, std::move(frame));
  }
};

// A Worker of a real node. Its thread runs from start() until stop(), and may be paused only then.
class WorkerThread final : public Worker {
 public:
  WorkerThread(boost::asio::io_context& main, std::uint64_t seed) : main_(main), loop_(io_, seed) {}
  ~WorkerThread() override { stop(); }
  WorkerThread(const WorkerThread&) = delete;
  WorkerThread& operator=(const WorkerThread&) = delete;

  void start();
  void stop();

  void open_links(const ZmqNetwork& main);

  boost::asio::io_context& io() { return io_; }

  Runtime& runtime() override { return loop_; }
  Network& network() override { return network_; }
  void post(Task task) override;
  void post_to_main(Task task) override;
  void request_pause() override;
  void await_pause() override { paused_.acquire(); }
  void resume() override { resumed_.release(); }

 private:
  boost::asio::io_context& main_;
  boost::asio::io_context io_{1};
  EventLoop loop_;
  LateNetwork network_;
  std::counting_semaphore<> paused_{0};
  std::counting_semaphore<> resumed_{0};
  std::thread thread_;
};

}  // namespace gyre
