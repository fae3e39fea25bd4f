// Keeps attributes sorted, and leaves out those at their defaults.
#include "compiler/hlo/attributes.h"

#include <algorithm>

namespace hlod {
namespace {

template <typename T>
const T& Find(const std::vector<Attributes::Entry>& entries, Attr attr) {
  for (const auto& [key, value] : entries) {
    if (key == attr) return std::get<T>(value);
  }
  static const T absent{};
  return absent;
}

template <typename T>
void Store(std::vector<Attributes::Entry>& entries, Attr attr, T value) {
  auto position = std::ranges::lower_bound(entries, attr, {}, &Attributes::Entry::first);
  if (position != entries.end() && position->first == attr) position = entries.erase(position);
  if (value != T{}) entries.emplace(position, attr, std::move(value));
}

}  // namespace

int64_t Attributes::integer(Attr attr) const { return Find<int64_t>(entries_, attr); }

const Dims& Attributes::list(Attr attr) const { return Find<Dims>(entries_, attr); }

const std::string& Attributes::bytes(Attr attr) const { return Find<std::string>(entries_, attr); }

const std::vector<Shape>& Attributes::shapes(Attr attr) const {
  return Find<std::vector<Shape>>(entries_, attr);
}

Attributes& Attributes::Set(Attr attr, int64_t value) {
  Store(entries_, attr, value);
  return *this;
}

Attributes& Attributes::SetList(Attr attr, Dims value) {
  Store(entries_, attr, std::move(value));
  return *this;
}

Attributes& Attributes::SetBytes(Attr attr, std::string value) {
  Store(entries_, attr, std::move(value));
  return *this;
}

Attributes& Attributes::SetShapes(Attr attr, std::vector<Shape> value) {
  Store(entries_, attr, std::move(value));
  return *this;
}

bool Attributes::operator==(const Attributes& other) const { return entries_ == other.entries_; }

}  // namespace hlod
