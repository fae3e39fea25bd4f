// Reads each value with the StableHLO reader's parts.
#include "clients/pjrt/ffi_attributes.h"

#include <algorithm>
#include <utility>

#include "compiler/formats/stablehlo/dense.h"
#include "compiler/formats/stablehlo/tokens.h"
#include "compiler/formats/stablehlo/types.h"

namespace hlod::pjrt {
namespace {

namespace stablehlo = formats::stablehlo;

constexpr int64_t kMaxNesting = 64;

void Append(const Literal& values, std::string& bytes) {
  bytes.append(values.bytes().data(), values.bytes().size());
}

// "true", "3 : i32", "1.5e+00 : f32". Without a type, a number has 64 bits.
Type ReadNumber(formats::Scanner& in, std::string& bytes) {
  const std::string_view value = stablehlo::SkipValue(in);
  const size_t colon = value.find(':');
  Type type = value == "true" || value == "false" ? Type::kPred
              : value.find('.') != value.npos     ? Type::kF64
                                                  : Type::kS64;
  const formats::Scanner::Position end = in.position();
  if (colon != value.npos) {
    stablehlo::Revisit(in, value.substr(colon + 1));
    type = stablehlo::ReadElementType(in);
  }
  if (!in.ok()) return type;
  stablehlo::Revisit(in, value);
  Append(stablehlo::ReadScalar(in, type), bytes);
  in.MoveTo(end);
  return type;
}

// "<i32: 1, 2>", after the word `array`.
Type ReadList(formats::Scanner& in, std::string& bytes) {
  in.Expect('<');
  const Type type = stablehlo::ReadElementType(in);
  for (char before = ':'; in.Accept(before); before = ',') {
    Append(stablehlo::ReadScalar(in, type), bytes);
  }
  in.Expect('>');
  return type;
}

Type ReadTensor(formats::Scanner& in, std::string& bytes) {
  const formats::Scanner::Position start = in.position();
  formats::ExpansionBudget budget({});
  const stablehlo::Dense dense = stablehlo::ReadDense(in, {}, budget);
  if (!in.ok()) return Type::kU8;
  const int64_t repeats = dense.elements.dims().empty() ? Product(dense.dims) : 1;
  in.Check(start, budget.Spend(repeats, ByteWidth(dense.elements.type())));
  for (int64_t i = 0; i < repeats && in.ok(); ++i) Append(dense.elements, bytes);
  return dense.elements.type();
}

}  // namespace

StatusOr<std::unique_ptr<FfiAttributes>> FfiAttributes::Parse(std::string_view text) {
  auto attributes = std::make_unique<FfiAttributes>();
  if (text.empty()) return attributes;
  formats::Scanner in(text, kMaxNesting);
  attributes->Read(in);
  RETURN_IF_ERROR(in.status());
  return attributes;
}

std::optional<uint64_t> FfiAttributes::Unsigned(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::name);
  const auto* scalar =
      entry == entries_.end() ? nullptr : std::get_if<XLA_FFI_Scalar>(&entry->value);
  if (scalar == nullptr || scalar->dtype != XLA_FFI_DataType_U64) return std::nullopt;
  return *static_cast<const uint64_t*>(scalar->value);
}

void FfiAttributes::Read(formats::Scanner& in) {
  const formats::Scanner::Level level(in);
  in.List('{', '}', [&] {
    Entry& entry = entries_.emplace_back();
    entry.name = stablehlo::Unescape(stablehlo::ReadKey(in));
    in.Expect('=');
    ReadValue(in, entry);
  });
  // Handlers search them by halves.
  entries_.sort([](const Entry& a, const Entry& b) { return a.name < b.name; });
  for (Entry& entry : entries_) {
    entry.name_span = {entry.name.data(), entry.name.size()};
    names_.push_back(&entry.name_span);
    types_.push_back(static_cast<XLA_FFI_AttrType>(XLA_FFI_AttrType_ARRAY + entry.value.index()));
    values_.push_back(std::visit([](auto& value) -> void* { return &value; }, entry.value));
  }
  attrs_.size = std::ssize(entries_);
  attrs_.types = types_.data();
  attrs_.names = names_.data();
  attrs_.attrs = values_.data();
}

// Types are numbered alike in hlod and in XLA.
void FfiAttributes::ReadValue(formats::Scanner& in, Entry& entry) {
  std::string& bytes = entry.bytes;
  const auto as_array = [&](Type type) {
    return XLA_FFI_Array{static_cast<XLA_FFI_DataType>(type), bytes.size() / ByteWidth(type),
                         bytes.data()};
  };
  if (in.Peek() == '{') {
    entry.dictionary = std::make_unique<FfiAttributes>();
    entry.dictionary->Read(in);
    entry.value = entry.dictionary->attrs();
  } else if (in.Peek() == '"') {
    bytes = stablehlo::ReadString(in);
    entry.value = XLA_FFI_ByteSpan{bytes.data(), bytes.size()};
  } else if (in.AcceptWord("array")) {
    entry.value = as_array(ReadList(in, bytes));
  } else if (in.rest().starts_with("dense")) {
    entry.value = as_array(ReadTensor(in, bytes));
  } else if (in.Peek() == '[') {
    in.Check(in.position(),
             Unimplemented("`{}` is a list, where a handler takes a NumPy array", entry.name));
  } else {
    const Type type = ReadNumber(in, bytes);
    entry.value = XLA_FFI_Scalar{static_cast<XLA_FFI_DataType>(type), bytes.data()};
  }
}

}  // namespace hlod::pjrt
