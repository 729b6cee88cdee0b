#include "base/id_set.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace gpuseat {
namespace {

constexpr int kWordBits = 64;

std::size_t word_of(int id) { return static_cast<std::size_t>(id / kWordBits); }
std::uint64_t bit_of(int id) { return std::uint64_t{1} << (id % kWordBits); }

}  // namespace

IdSet IdSet::range(int first, int last) {
  IdSet set;
  for (int id = last; id >= first; --id) set.add(id);
  return set;
}

std::optional<IdSet> IdSet::from_list(std::string_view text) {
  IdSet set;
  for (const std::string& piece : split(text, ',')) {
    const Strings ends = split(piece, '-');
    if (ends.empty() || ends.size() > 2) return std::nullopt;
    const auto first = to_int(ends.front());
    const auto last = to_int(ends.back());
    if (!first || !last || *first > *last || *last >= kLimit) return std::nullopt;
    set |= range(*first, *last);
  }
  return set;
}

std::optional<IdSet> IdSet::from_hex(std::string_view text) {
  constexpr std::size_t kWordDigits = 16;
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  if (text.empty() || text.size() > kLimit / 4) return std::nullopt;
  std::vector<std::uint64_t> words;
  while (!text.empty()) {
    const std::size_t digits = std::min(text.size(), kWordDigits);
    const auto word = to_uint64(text.substr(text.size() - digits), 16);
    if (!word) return std::nullopt;
    words.push_back(*word);
    text.remove_suffix(digits);
  }
  return from_words(std::move(words));
}

IdSet IdSet::from_words(std::vector<std::uint64_t> words) {
  while (!words.empty() && words.back() == 0) words.pop_back();
  IdSet set;
  set.words_ = std::move(words);
  return set;
}

void IdSet::add(int id) {
  if (words_.size() <= word_of(id)) words_.resize(word_of(id) + 1);
  words_[word_of(id)] |= bit_of(id);
}

bool IdSet::has(int id) const {
  return id >= 0 && word_of(id) < words_.size() && (words_[word_of(id)] & bit_of(id)) != 0;
}

int IdSet::count() const {
  int total = 0;
  for (const std::uint64_t word : words_) total += std::popcount(word);
  return total;
}

int IdSet::first() const {
  int base = 0;
  for (const std::uint64_t word : words_) {
    if (word != 0) return base + std::countr_zero(word);
    base += kWordBits;
  }
  return -1;
}

bool IdSet::intersects(const IdSet& other) const {
  for (std::size_t i = 0; i < std::min(words_.size(), other.words_.size()); ++i) {
    if ((words_[i] & other.words_[i]) != 0) return true;
  }
  return false;
}

bool IdSet::includes(const IdSet& other) const { return (other - *this).empty(); }

std::vector<int> IdSet::ids() const {
  std::vector<int> found;
  int base = 0;
  for (std::uint64_t word : words_) {
    for (; word != 0; word &= word - 1) found.push_back(base + std::countr_zero(word));
    base += kWordBits;
  }
  return found;
}

std::string IdSet::list() const {
  const std::vector<int> all = ids();
  Strings runs;
  for (std::size_t start = 0, end = 0; start < all.size(); start = ++end) {
    while (end + 1 < all.size() && all[end + 1] == all[end] + 1) ++end;
    runs.push_back(start == end ? std::to_string(all[start]) : sformat("{}-{}", all[start], all[end]));
  }
  return join(runs, ",");
}

std::string IdSet::hex() const {
  if (empty()) return "0x0";
  std::string text = sformat("0x{:x}", words_.back());
  for (std::size_t i = words_.size() - 1; i-- > 0;) text += sformat("{:016x}", words_[i]);
  return text;
}

IdSet& IdSet::operator|=(const IdSet& other) {
  if (words_.size() < other.words_.size()) words_.resize(other.words_.size());
  for (std::size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  return *this;
}

IdSet IdSet::operator&(const IdSet& other) const {
  std::vector<std::uint64_t> words(std::min(words_.size(), other.words_.size()));
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = words_[i] & other.words_[i];
  return from_words(std::move(words));
}

IdSet IdSet::operator-(const IdSet& other) const {
  std::vector<std::uint64_t> words = words_;
  for (std::size_t i = 0; i < std::min(words.size(), other.words_.size()); ++i) words[i] &= ~other.words_[i];
  return from_words(std::move(words));
}

}  // namespace gpuseat
