#include "node/server/worker_thread.hpp"

#include <pthread.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

namespace gyre {

void WorkerThread::start() {
  thread_ = std::thread([this] {
    ::pthread_setname_np(::pthread_self(), "shard");
    const auto keep_running = boost::asio::make_work_guard(io_);
    // The main thread ends the node, and may yet have to pause this one.
    while (!io_.stopped()) {
      try {
        io_.run();
      } catch (const std::exception&) {
        post_to_main([error = std::current_exception()] { std::rethrow_exception(error); });
      }
    }
  });
}

void WorkerThread::stop() {
  if (!thread_.joinable()) return;
  io_.stop();
  resume();  // The main thread may have ended in the middle of a turn.
  thread_.join();
}

void WorkerThread::open_links(const ZmqNetwork& main) {
  post([this, &main] { network_.network.emplace(io_, main); });
}

void WorkerThread::post(Task task) {
  boost::asio::post(io_, std::move(task));
}

void WorkerThread::post_to_main(Task task) {
  boost::asio::post(main_, std::move(task));
}

void WorkerThread::request_pause() {
  post([this] {
    paused_.release();
    resumed_.acquire();
  });
}

}  // namespace gyre
