#pragma once

#include <memory>
#include <utility>

#include "node/runtime/operation.hpp"

namespace gyre {

// Stands in for another operation, in order to hear of its end.
class RelayedOperation : public Operation {
 public:
  explicit RelayedOperation(std::unique_ptr<Operation> inner) : inner_(std::move(inner)) {}

  Effect effect() const override { return inner_->effect(); }
  std::size_t size() const override { return inner_->size(); }
  Duration patience() const override { return inner_->patience(); }
  void name_rows(std::vector<std::string>& names) const override { inner_->name_rows(names); }
  std::string execute(PartitionView& partition) const override {
    return inner_->execute(partition);
  }

 protected:
  std::unique_ptr<Operation> inner_;
};

}  // namespace gyre
