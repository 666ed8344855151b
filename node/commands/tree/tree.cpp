#include "node/commands/tree/tree.hpp"

#include <algorithm>
#include <utility>

#include "node/commands/page_size.hpp"
#include "node/commands/tree/balance.hpp"

namespace gyre {
namespace {

// A member, after its hash or its score.
constexpr std::size_t kMaxItemKeyBytes = 8 + kMaxMemberBytes;

void give_value(Item& item, std::string_view value) {
  item.value = value;
  item.first_row = 0;
  item.encoded = {};
  item.outside_bytes = value.size() > page_bytes() / 2 ? value.size() : 0;
}

std::span<Item> items_within(TreePage& leaf, Ranks ranks) {
  return std::span(leaf.items).subspan(ranks.begin, ranks.size());
}

// Visits each branch that holds some of `ranks`, with those ranks counted from its own start.
void for_each_within(TreePage& page, Ranks ranks, const auto& visit) {
  std::uint64_t begin = 0;
  for (Branch& branch : page.branches) {
    if (begin >= ranks.end) return;
    const std::uint64_t end = begin + branch.totals.count;
    if (end > ranks.begin && end != begin) {
      visit(branch, Ranks{std::max(begin, ranks.begin) - begin, std::min(end, ranks.end) - begin});
    }
    begin = end;
  }
}

}  // namespace

bool Tree::decode_root(std::string_view bytes, unsigned height) {
  root_.page = decode_page(bytes, height);
  if (root_.page) root_.totals = root_.page->totals();
  return root_.page != nullptr;
}

const Item* Tree::find(std::string_view key) {
  Path path;
  const Item* item = size() != 0 && seek(key, path) ? item_at(path) : nullptr;
  return item != nullptr && item->key == key ? item : nullptr;
}

const Item* Tree::at(std::uint64_t rank) {
  Path path;
  return rank < size() && seek(rank, path) ? item_at(path) : nullptr;
}

std::optional<std::uint64_t> Tree::rank_of(std::string_view key) {
  Path path;
  if (!seek(key, path)) return std::nullopt;
  std::uint64_t rank = path.back().index;
  path.pop_back();
  for (const auto& [branch, index] : path) {
    for (std::size_t i = 0; i < index; ++i) rank += branch->page->branches[i].totals.count;
  }
  return rank;
}

std::vector<Item> Tree::read(Ranks ranks) {
  std::vector<Item> items;
  ranks.end = std::min(ranks.end, size());
  if (ranks.begin >= ranks.end) return items;
  if (!store_.keys.reserve(measure(root_, height(), ranks) + ranks.size() * kElementBytes)) {
    return items;
  }
  items.reserve(ranks.size());
  collect(root_, height(), ranks, items);
  return items;
}

bool Tree::put(const Item& item) {
  Path path;
  if (item.key.size() > kMaxItemKeyBytes) store_.keys.fail(Keys::Fault::member_too_large);
  if (!seek(item.key, path)) return false;
  const Item* old = item_at(path);
  const bool is_new = old == nullptr || old->key != item.key;
  is_new ? insert(path, item) : replace(path, item.value);
  return is_new;
}

std::optional<Item> Tree::take(std::string_view key) {
  Path path;
  if (!seek(key, path)) {
    prefetch_for_merge(path);
    return std::nullopt;
  }
  const Item* found = item_at(path);
  if (found == nullptr || found->key != key) return std::nullopt;
  const Item item = *found;
  auto& items = path.back().branch->page->items;
  items.erase(items.begin() + (found - items.data()));
  store_.drop(item);
  account(path, item.totals(), {});
  return item;
}

void Tree::insert_at(std::uint64_t rank, const Item& item) {
  Path path;
  if (seek(std::min(rank, size()), path)) insert(path, item);
}

void Tree::replace_at(std::uint64_t rank, std::string_view value) {
  Path path;
  if (rank < size() && seek(rank, path)) replace(path, value);
}

void Tree::erase(Ranks ranks) {
  ranks.end = std::min(ranks.end, size());
  if (ranks.begin >= ranks.end) return;
  if (ranks.size() == size()) return clear();
  changed_ = true;
  erase_under(root_, height(), ranks);
}

void Tree::clear() {
  if (root_.page) store_.drop(root_, height());
  root_ = {};
  changed_ = true;
}

void Tree::rebalance() {
  size() == 0 ? clear() : balance::mend(store_, root_);
}

std::string Tree::store() {
  store_under(*root_.page);
  store_.store_values(*root_.page);
  return encode_page(*root_.page);
}

bool Tree::seek(std::string_view key, Path& path) {
  if (!root_.page) root_.page = std::make_unique<TreePage>();
  Branch* branch = &root_;
  while (branch->page->height != 0) {
    auto& branches = branch->page->branches;
    const auto next = std::partition_point(branches.begin() + 1, branches.end(),
                                           [&](const Branch& other) { return other.key <= key; });
    path.push_back({branch, static_cast<std::size_t>(next - branches.begin()) - 1});
    if (store_.load(next[-1], branch->page->height - 1) == nullptr) return false;
    branch = &next[-1];
  }
  const auto& items = branch->page->items;
  const auto place = std::partition_point(items.begin(), items.end(),
                                          [&](const Item& item) { return item.key < key; });
  path.push_back({branch, static_cast<std::size_t>(place - items.begin())});
  return true;
}

bool Tree::seek(std::uint64_t rank, Path& path) {
  if (!root_.page) root_.page = std::make_unique<TreePage>();
  Branch* branch = &root_;
  while (branch->page->height != 0) {
    auto& branches = branch->page->branches;
    std::size_t index = branches.size() - 1;
    if (const auto before_last = branch->totals.count - branches[index].totals.count;
        rank >= before_last) {
      rank -= before_last;
    } else {
      for (index = 0; rank >= branches[index].totals.count; ++index) {
        rank -= branches[index].totals.count;
      }
    }
    path.push_back({branch, index});
    if (store_.load(branches[index], branch->page->height - 1) == nullptr) return false;
    branch = &branches[index];
  }
  path.push_back({branch, rank});
  return true;
}

Item* Tree::item_at(const Path& path) {
  auto& items = path.back().branch->page->items;
  return path.back().index < items.size() ? &items[path.back().index] : nullptr;
}

void Tree::insert(const Path& path, Item item) {
  give_value(item, item.value);
  auto& items = path.back().branch->page->items;
  items.insert(items.begin() + static_cast<std::ptrdiff_t>(path.back().index), item);
  account(path, {}, item.totals());
  split_upwards(path);
}

void Tree::replace(const Path& path, std::string_view value) {
  Item& item = *item_at(path);
  if (item.outside_bytes == 0 && item.value == value) return;
  const Totals old = item.totals();
  store_.drop(item);
  give_value(item, value);
  account(path, old, item.totals());
  split_upwards(path);
}

void Tree::account(const Path& path, const Totals& removed, const Totals& added) {
  changed_ = path.back().branch->page->changed = true;
  if (removed == added) return;
  for (const Step& step : path) {
    (step.branch->totals += added) -= removed;
    TreePage& page = *step.branch->page;
    page.changed = true;
    page.shrunk = page.shrunk || added.bytes < removed.bytes;
  }
}

void Tree::split_upwards(const Path& path) {
  const auto is_first = [](const Step& step) { return step.index == 0; };
  const auto is_last = [](const Step& step) { return step.index + 1 == step.branch->page->size(); };
  const auto cut = std::all_of(path.begin(), path.end(), is_last)    ? balance::Cut::before_last
                   : std::all_of(path.begin(), path.end(), is_first) ? balance::Cut::after_first
                                                                     : balance::Cut::middle;
  for (std::size_t depth = path.size() - 1; depth > 0; --depth) {
    const auto& [parent, index] = path[depth - 1];
    if (!balance::split_if_full(*parent->page, index, cut)) return;
  }
  balance::deepen_if_full(root_, cut);
}

// The path ends at a missing page. If that is a leaf about to be merged, this saves a round trip.
void Tree::prefetch_for_merge(const Path& path) {
  const auto& [branch, index] = path.back();
  TreePage& parent = *branch->page;
  if (parent.height != 1) return;
  const Totals& leaf = parent.branches[index].totals;
  const auto partner =
      balance::partner_of_leaf(parent, index, leaf.bytes - leaf.bytes / leaf.count);
  if (partner) store_.load(parent.branches[*partner], 0);
}

// Counts less while pages at the two ends are missing, and needs no others.
std::uint64_t Tree::measure(Branch& branch, unsigned height, Ranks ranks) {
  if (ranks.size() == branch.totals.count) return branch.totals.bytes;
  TreePage* page = store_.load(branch, height);
  if (page == nullptr) return 0;
  std::uint64_t bytes = 0;
  if (height == 0) {
    for (const Item& item : items_within(*page, ranks)) bytes += item.totals().bytes;
  }
  for_each_within(*page, ranks,
                  [&](Branch& child, Ranks part) { bytes += measure(child, height - 1, part); });
  return bytes;
}

void Tree::collect(Branch& branch, unsigned height, Ranks ranks, std::vector<Item>& items) {
  TreePage* page = store_.load(branch, height);
  if (page == nullptr) return;
  if (height == 0) {
    const auto within = items_within(*page, ranks);
    items.insert(items.end(), within.begin(), within.end());
  }
  for_each_within(*page, ranks,
                  [&](Branch& child, Ranks part) { collect(child, height - 1, part, items); });
}

// `ranks` are some of the branch's, but not all.
void Tree::erase_under(Branch& branch, unsigned height, Ranks ranks) {
  TreePage* page = store_.load(branch, height);
  if (page == nullptr) return;
  if (height == 0) {
    for (const Item& item : items_within(*page, ranks)) store_.drop(item);
    page->items.erase(page->items.begin() + static_cast<std::ptrdiff_t>(ranks.begin),
                      page->items.begin() + static_cast<std::ptrdiff_t>(ranks.end));
  }
  for_each_within(*page, ranks, [&](Branch& child, Ranks part) {
    if (part.size() != child.totals.count) return erase_under(child, height - 1, part);
    store_.drop(child, height - 1);
    child = {};
  });
  std::erase_if(page->branches, [](const Branch& child) { return child.row == 0 && !child.page; });
  branch.totals = page->totals();
  page->changed = page->shrunk = true;
}

void Tree::store_under(TreePage& page) {
  for (Branch& child : page.branches) {
    if (!child.page) continue;
    store_under(*child.page);
    if (child.page->changed) store_.store(child);
  }
}

}  // namespace gyre
