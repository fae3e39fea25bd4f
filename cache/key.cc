// Serializes a key's parts, and finds those in which two keys differ.
#include "cache/key.h"

#include <algorithm>

#include "cache/encoding.h"

namespace hlod {

Key& Key::Add(std::string_view name, std::string_view value) {
  parts_.push_back({std::string(name), std::string(value)});
  return *this;
}

std::string_view Key::Find(std::string_view name) const {
  const auto part = std::ranges::find(parts_, name, &Part::name);
  return part == parts_.end() ? std::string_view() : part->value;
}

std::string Key::Serialize() const {
  Encoder encoder;
  for (const Part& part : parts_) encoder.String(part.name).String(part.value);
  return encoder.Take();
}

StatusOr<Key> Key::Parse(std::string_view bytes) {
  Key key;
  Decoder decoder(bytes);
  while (decoder.has_more()) {
    const std::string_view name = decoder.String();
    key.Add(name, decoder.String());
  }
  if (!decoder.ok()) return DataLoss("a stored key is cut short");
  return key;
}

std::vector<KeyChange> Changes(const Key& before, const Key& after) {
  std::vector<KeyChange> changes;
  for (const auto& [name, value] : after.parts()) {
    const std::string_view old_value = before.Find(name);
    if (old_value != value) changes.push_back({name, std::string(old_value), value});
  }
  for (const auto& [name, value] : before.parts()) {
    const bool dropped = std::ranges::count(after.parts(), name, &Key::Part::name) == 0;
    if (dropped && !value.empty()) changes.push_back({name, value, ""});
  }
  return changes;
}

}  // namespace hlod
