// Follows a location's aliases to an operation's name, file and line.
#include "compiler/formats/stablehlo/locations.h"

#include "compiler/formats/stablehlo/tokens.h"

namespace hlod::formats::stablehlo {
namespace {

constexpr size_t kMaxLength = 4096;  // Each instruction gets a copy of its names.

// `%3 = stablehlo.add` is "add.3", and `%arg0` is "arg0".
std::string NameOf(const Place& place) {
  const std::string_view value = place.value.substr(place.value.empty() ? 0 : 1, kMaxLength);
  const std::string_view mnemonic = Mnemonic(place.operation).substr(0, kMaxLength);
  if (value.empty()) return std::string(mnemonic);
  if (mnemonic.empty() || !IsDigit(value[0])) return std::string(value);
  return fmt::format("{}.{}", mnemonic, value);
}

}  // namespace

// An alias refers only to those before it, so none of this recurses through one.
Locations::Locations(Scanner& in, const Dictionary& aliases) : in_(in) {
  aliases_.reserve(aliases.size());
  for (const NamedAttribute& alias : aliases) {
    const Origin origin = ReadLoc(alias.value);
    aliases_[alias.key] = origin;
  }
}

Provenance Locations::ProvenanceOf(const Place& place) {
  const Origin origin = ReadLoc(place.loc);
  return {.name = NameOf(place),
          .location = place.location,
          .op_name = Unescape(origin.name.substr(0, kMaxLength)),
          .source_file = Unescape(origin.file.substr(0, kMaxLength)),
          .source_line = origin.line};
}

Locations::Origin Locations::ReadLoc(std::string_view loc) {
  if (loc.empty()) return {};
  Revisit(in_, loc);
  in_.Expect("loc");
  in_.Expect('(');
  const Origin origin = Read();
  in_.Expect(')');
  return origin;
}

Locations::Origin Locations::Read() {
  const Scanner::Level level(in_);
  if (in_.Peek() == '#') {
    // A piece cut from a larger file has lost its aliases, and means the same without them.
    const auto found = aliases_.find(ReadSigilName(in_, '#'));
    return found == aliases_.end() ? Origin{} : found->second;
  }
  if (in_.AcceptWord("unknown")) return {};
  if (in_.AcceptWord("fused")) return ReadFused();
  if (!in_.AcceptWord("callsite")) return ReadNamedOrFile();
  in_.Expect('(');
  const Origin callee = Read();
  in_.Expect("at");
  const Origin caller = Read();
  in_.Expect(')');
  return callee.file.empty() ? Origin{callee.name, caller.file, caller.line} : callee;
}

// fused<metadata>[a, b]: the first of each part wins.
Locations::Origin Locations::ReadFused() {
  if (in_.Peek() == '<') SkipTerm(in_);
  Origin fused;
  in_.List('[', ']', [&] {
    const Origin part = Read();
    if (fused.name.empty()) fused.name = part.name;
    if (fused.file.empty()) fused = {fused.name, part.file, part.line};
  });
  return fused;
}

// "name", "name"(inner), "file":3:4 or "file":3:4 to 5:6
Locations::Origin Locations::ReadNamedOrFile() {
  const std::string_view text = ReadQuoted(in_);
  if (in_.Accept(':')) {
    const int64_t line = in_.Integer();
    while (in_.Accept(':') || in_.AcceptWord("to")) {
      if (in_.Peek() != ':') in_.Integer();
    }
    return {.file = text, .line = line};
  }
  if (!in_.Accept('(')) return {.name = text};
  Origin inner = Read();
  in_.Expect(')');
  // JAX wraps the operation's name in that of its primitive, which ends in a colon.
  if (!text.ends_with(':') || inner.name.empty()) inner.name = text;
  return inner;
}

}  // namespace hlod::formats::stablehlo
