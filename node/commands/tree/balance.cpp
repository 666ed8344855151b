#include "node/commands/tree/balance.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "node/commands/page_size.hpp"

namespace gyre::balance {
namespace {

// Even if its keys are huge, so that a tree always branches.
constexpr std::size_t kLeastBranchesToSplit = 4;

std::uint64_t own_bytes(const Branch& branch) {
  const TreePage& page = *branch.page;
  if (page.height == 0) return branch.totals.bytes;
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < page.size(); ++i) bytes += page.bytes_at(i);
  return bytes;
}

bool is_full(const Branch& branch) {
  const TreePage& page = *branch.page;
  return page.size() >= (page.height == 0 ? 2 : kLeastBranchesToSplit) &&
         own_bytes(branch) > page_bytes();
}

bool is_sparse(std::uint64_t bytes) {
  return bytes < page_bytes() / 4;
}

std::size_t cut_position(const Branch& branch, Cut cut) {
  const TreePage& page = *branch.page;
  if (cut != Cut::middle) return cut == Cut::after_first ? 1 : page.size() - 1;
  const std::size_t least = page.height == 0 ? 1 : 2;
  const std::uint64_t half = own_bytes(branch) / 2;
  std::size_t position = 0;
  for (std::uint64_t bytes = 0; bytes < half;) bytes += page.bytes_at(position++);
  return std::clamp(position, least, page.size() - least);
}

// The shortest start of `right` that is greater than `left`.
std::string_view separator(std::string_view left, std::string_view right) {
  const auto differs = std::mismatch(left.begin(), left.end(), right.begin(), right.end()).second;
  return right.substr(0, static_cast<std::size_t>(differs - right.begin()) + 1);
}

template <typename Element>
void move_tail(std::vector<Element>& from, std::size_t position, std::vector<Element>& to) {
  const auto first = from.begin() + static_cast<std::ptrdiff_t>(std::min(position, from.size()));
  to.insert(to.end(), std::make_move_iterator(first), std::make_move_iterator(from.end()));
  from.erase(first, from.end());
}

// Moves the elements from `position` on to the end of another page.
void move_elements(Branch& from, std::size_t position, Branch& to) {
  move_tail(from.page->items, position, to.page->items);
  move_tail(from.page->branches, position, to.page->branches);
  for (Branch* branch : {&from, &to}) {
    branch->totals = branch->page->totals();
    branch->page->changed = true;
  }
}

std::optional<std::size_t> partner_of(const TreePage& parent, std::size_t index) {
  const Branch& child = parent.branches[index];
  if (!child.page || !child.page->shrunk || parent.size() == 1) return std::nullopt;
  if (parent.height == 1) return partner_of_leaf(parent, index, child.totals.bytes);
  if (child.page->size() > 1 && !is_sparse(own_bytes(child))) return std::nullopt;
  return index == 0 ? 1 : index - 1;
}

void merge_with_next(PageStore& store, TreePage& parent, std::size_t index) {
  Branch& left = parent.branches[index];
  Branch& right = parent.branches[index + 1];
  if (parent.height > 1) right.page->branches.front().key = right.key;
  move_elements(right, 0, left);
  left.page->shrunk = true;
  store.free_row(right);
  parent.branches.erase(parent.branches.begin() + static_cast<std::ptrdiff_t>(index + 1));
  parent.changed = true;
  if (!split_if_full(parent, index, Cut::middle)) return;
  parent.branches[index].page->shrunk = parent.branches[index + 1].page->shrunk = false;
}

void mend_under(PageStore& store, TreePage& page) {
  if (page.height == 0 || !page.shrunk) return;
  for (Branch& child : page.branches) {
    if (child.totals.count == 0) {
      store.drop(child, page.height - 1);
    } else if (child.page) {
      mend_under(store, *child.page);
    }
  }
  std::erase_if(page.branches, [](const Branch& child) { return child.totals.count == 0; });
  for (std::size_t index = 0; index < page.size();) {
    const auto partner = partner_of(page, index);
    if (partner && store.load(page.branches[*partner], page.height - 1) != nullptr) {
      index = std::min(index, *partner);
      merge_with_next(store, page, index);
    } else {
      ++index;
    }
  }
}

}  // namespace

bool split_if_full(TreePage& parent, std::size_t index, Cut cut) {
  Branch& left = parent.branches[index];
  if (!is_full(left)) return false;
  Branch right{.page = std::make_unique<TreePage>()};
  right.page->height = left.page->height;
  move_elements(left, cut_position(left, cut), right);
  right.page->shrunk = left.page->shrunk;
  right.key = parent.height == 1
                  ? separator(left.page->items.back().key, right.page->items.front().key)
                  : std::exchange(right.page->branches.front().key, {});
  parent.branches.insert(parent.branches.begin() + static_cast<std::ptrdiff_t>(index + 1),
                         std::move(right));
  parent.changed = true;
  return true;
}

void deepen_if_full(Branch& root, Cut cut) {
  if (root.page->height == 0 ? root.totals.bytes <= page_bytes() / 2 : !is_full(root)) return;
  auto above = std::make_unique<TreePage>();
  above->height = root.page->height + 1;
  above->shrunk = root.page->shrunk;
  root.page->changed = true;
  above->branches.push_back({.totals = root.totals, .page = std::move(root.page)});
  root.page = std::move(above);
  split_if_full(*root.page, 0, cut);
}

std::optional<std::size_t> partner_of_leaf(const TreePage& parent, std::size_t index,
                                           std::uint64_t bytes) {
  if (!is_sparse(bytes)) return std::nullopt;
  for (const std::size_t other : {index - 1, index + 1}) {
    if (other < parent.size() && bytes + parent.branches[other].totals.bytes <= page_bytes()) {
      return other;
    }
  }
  return std::nullopt;
}

void mend(PageStore& store, Branch& root) {
  if (!root.page->shrunk) return;
  mend_under(store, *root.page);
  while (root.page->branches.size() == 1) {
    // Well below the size at which it went down, so that it does not go back and forth.
    if (root.page->height == 1 && root.totals.bytes > page_bytes() * 3 / 8) return;
    Branch& only = root.page->branches.front();
    if (store.load(only, root.page->height - 1) == nullptr) return;
    store.free_row(only);
    auto below = std::move(only.page);
    root.page = std::move(below);
  }
}

}  // namespace gyre::balance
