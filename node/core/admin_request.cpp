#include "node/core/admin_request.hpp"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

namespace gyre {

AdminReply success(const Json& report) {
  return {true, report.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

std::string in_quotes(std::string_view text) {
  return fmt::format("'{}'", absl::CHexEscape(std::string(text.substr(0, 100))));
}

ClusterView view_of(const Administered& node) {
  if (!node.context.standing.topology) throw Refused(*node.readiness.obstacle());
  return {*node.context.standing.topology, *node.membership.gossiper(), node.membership.course()};
}

}  // namespace gyre
