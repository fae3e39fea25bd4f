// Walks a module's wire format down to its literals, and decodes their elements in pieces.
#include "compiler/formats/proto/large_arrays.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>

#include "compiler/formats/proto/xla_hlo.pb.h"
#include "support/varint.h"

namespace hlod::formats {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

constexpr size_t kLargeBytes = 64 << 10;

enum WireType { kVarint = 0, kFixed64 = 1, kWithLength = 2, kFixed32 = 5 };

struct Field {
  int number = 0;
  std::string_view whole;
  std::optional<std::string_view> contents;  // If it has a length.

  bool is_large() const { return contents && contents->size() >= kLargeBytes; }
};

// None if the message is malformed, or has groups, as XLA's do not.
std::vector<Field> FieldsOf(std::string_view message) {
  if (message.size() > std::numeric_limits<int>::max()) return {};
  CodedInputStream in(reinterpret_cast<const uint8_t*>(message.data()),
                      static_cast<int>(message.size()));
  std::vector<Field> fields;
  for (size_t start = 0; start < message.size(); start = in.CurrentPosition()) {
    const uint32_t tag = in.ReadTag();
    const int type = tag & 7;
    uint64_t value = 0;
    if ((type == kVarint || type == kWithLength) && !in.ReadVarint64(&value)) return {};
    const uint64_t size = type == kWithLength ? value
                          : type == kFixed64  ? 8
                          : type == kFixed32  ? 4
                                              : 0;
    const bool is_known = type <= kWithLength || type == kFixed32;
    if (tag == 0 || !is_known || size > message.size() || !in.Skip(static_cast<int>(size)))
      return {};

    const std::string_view whole = message.substr(start, in.CurrentPosition() - start);
    fields.push_back({.number = static_cast<int>(tag >> 3), .whole = whole});
    if (type == kWithLength) fields.back().contents = whole.substr(whole.size() - size);
  }
  return fields;
}

void AppendField(std::string& message, int number, std::string_view contents) {
  AppendVarint(number << 3 | kWithLength, message);
  AppendVarint(contents.size(), message);
  message += contents;
}

// Copies a message, with `slim(contents, place)` for the contents of each large field of a number.
template <typename Slim>
std::string Rewrite(std::string_view message, int number, Slim slim) {
  const std::vector<Field> fields = FieldsOf(message);
  std::string result(fields.empty() ? message : "");
  int place = 0;
  for (const Field& field : fields) {
    if (field.number == number && field.is_large()) {
      AppendField(result, number, slim(*field.contents, place));
    } else {
      result += field.whole;
    }
    if (field.number == number && field.contents) ++place;
  }
  return result;
}

// A field that comes in several parts has to be merged, which is left to the parser.
bool IsSingle(const std::vector<Field>& fields, int number) {
  return std::ranges::count(fields, number, &Field::number) == 1;
}

const FieldDescriptor* Describe(int literal_field) {
  return xla::LiteralProto::descriptor()->FindFieldByNumber(literal_field);
}

std::optional<LargeArray> FindArray(std::string_view literal) {
  const std::vector<Field> fields = FieldsOf(literal);
  const auto large = std::ranges::find_if(fields, &Field::is_large);
  if (large == fields.end() || !IsSingle(fields, large->number)) return std::nullopt;
  const FieldDescriptor* field = Describe(large->number);
  const bool holds_elements = field != nullptr && field->type() != FieldDescriptor::TYPE_MESSAGE &&
                              large->number != xla::LiteralProto::kDynamicSizesFieldNumber;
  return holds_elements ? std::optional(LargeArray{large->number, *large->contents}) : std::nullopt;
}

std::string SlimInstruction(std::string_view instruction, std::pair<int, int> place,
                            SlimModule& module) {
  constexpr int kLiteral = xla::HloInstructionProto::kLiteralFieldNumber;
  if (!IsSingle(FieldsOf(instruction), kLiteral)) return std::string(instruction);
  return Rewrite(instruction, kLiteral, [&](std::string_view literal, int) {
    const std::optional<LargeArray> array = FindArray(literal);
    if (!array) return std::string(literal);
    module.arrays.emplace(place, *array);
    return Rewrite(literal, array->field, [](std::string_view, int) { return ""; });
  });
}

std::optional<Literal> DecodeVarints(std::string_view varints, int width, Input input) {
  const auto is_last = [](char byte) { return (byte & 0x80) == 0; };
  if (!is_last(varints.back())) return std::nullopt;
  const int64_t count = std::ranges::count_if(varints, is_last);
  Literal bytes = Literal::Uninitialized(Type::kU8, {count * width});
  char* out = bytes.mutable_bytes().data();
  uint64_t value = 0;
  int shift = 0;
  bool is_too_long = false;
  ForEachPiece(varints, input, [&](std::string_view piece) {
    for (const char byte : piece) {
      is_too_long |= shift >= 64;
      if (is_too_long) return;
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      shift += 7;
      if (!is_last(byte)) continue;
      if (width == 1) value = value != 0;  // Only preds are that narrow.
      std::memcpy(std::exchange(out, out + width), &value, width);
      value = shift = 0;
    }
  });
  return is_too_long ? std::nullopt : std::optional(std::move(bytes));
}

}  // namespace

SlimModule TakeLargeArrays(std::string_view module) {
  constexpr int kComputations = xla::HloModuleProto::kComputationsFieldNumber;
  constexpr int kInstructions = xla::HloComputationProto::kInstructionsFieldNumber;
  SlimModule slim;
  slim.bytes = Rewrite(module, kComputations, [&](std::string_view computation, int i) {
    return Rewrite(computation, kInstructions, [&](std::string_view instruction, int j) {
      return SlimInstruction(instruction, {i, j}, slim);
    });
  });
  return slim;
}

std::optional<Literal> DecodeElements(const LargeArray& array, int width, Input input) {
  const FieldDescriptor::Type type = Describe(array.field)->type();
  const bool is_verbatim = type == FieldDescriptor::TYPE_BYTES ||
                           type == FieldDescriptor::TYPE_FLOAT ||
                           type == FieldDescriptor::TYPE_DOUBLE;
  if (!is_verbatim) return DecodeVarints(array.elements, width, input);
  Literal bytes = Literal::Uninitialized(Type::kU8, {std::ssize(array.elements)});
  char* out = bytes.mutable_bytes().data();
  ForEachPiece(array.elements, input,
               [&](std::string_view piece) { out += piece.copy(out, piece.size()); });
  return bytes;
}

}  // namespace hlod::formats
