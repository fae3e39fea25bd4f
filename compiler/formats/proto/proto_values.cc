// Converts ShapeProto and LiteralProto, and writes the latter.
#include "compiler/formats/proto/proto_values.h"

#include <algorithm>
#include <limits>

#include <google/protobuf/io/coded_stream.h>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/proto/literal_proto.h"

namespace hlod::formats {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::RepeatedField;

// How XLA stores a `?` dimension, and a `*` in a tile.
constexpr int64_t kNoSize = std::numeric_limits<int64_t>::min();
constexpr size_t kMaxMessageBytes = std::numeric_limits<int>::max();

// As they are written in text.
std::string LayoutProperties(const xla::LayoutProto& layout) {
  std::string out = layout.tiles().empty() ? "" : "T";
  for (const xla::LayoutProto::Tile& tile : layout.tiles()) {
    const auto print = [](int64_t size) { return size == kNoSize ? "*" : std::to_string(size); };
    out += '(' + Join(tile.dimensions(), ",", print) + ')';
  }
  const auto append = [&](char key, int64_t value, int64_t least) {
    if (value >= least) out += fmt::format("{}({})", key, value);
  };
  append('L', layout.tail_padding_alignment_in_elements(), 2);
  append('E', layout.element_size_in_bits(), 1);
  append('S', layout.memory_space(), 1);
  append('M', layout.dynamic_shape_metadata_prefix_bytes(), 1);
  return out;
}

StatusOr<Shape> ArrayFromProto(Type type, const xla::ShapeProto& proto) {
  Shape shape = Shape::Array(type, ToDims(proto.dimensions()));
  for (int dim = 0; dim < shape.rank(); ++dim) {
    const bool is_dynamic =
        dim < proto.is_dynamic_dimension_size() && proto.is_dynamic_dimension(dim);
    if (is_dynamic) shape.dynamic_dims.push_back(dim);
    if (is_dynamic && shape.dims[dim] == kNoSize) {
      shape.dims[dim] = kUnbounded;
    } else if (shape.dims[dim] < 0) {
      return InvalidArgument("a shape has a dimension of size {}", shape.dims[dim]);
    }
  }
  RETURN_IF_ERROR(CheckSizes(shape));
  if (!proto.layout().minor_to_major().empty()) {
    RETURN_IF_ERROR(SetCheckedLayout(shape, ToDims(proto.layout().minor_to_major())));
  }
  shape.layout_properties = LayoutProperties(proto.layout());
  return shape;
}

StatusOr<Shape> ShapeAtDepth(const xla::ShapeProto& proto, int64_t depth,
                             const ReadLimits& limits) {
  const std::optional<Type> type = TypeFromNumber(proto.element_type());
  if (proto.element_type() <= 0) return InvalidArgument("a shape has no element type");
  if (proto.element_type() == xla::BUFFER) return Unimplemented("buffer types are not supported");
  if (!type) {
    return NewerThanHlod(fmt::format("the element type {}", int{proto.element_type()}));
  }
  if (*type != Type::kTuple) return ArrayFromProto(*type, proto);
  if (depth >= limits.max_nesting) return NestedTooDeeply(limits.max_nesting);
  Shape tuple;
  for (const xla::ShapeProto& element : proto.tuple_shapes()) {
    ASSIGN_OR_RETURN(tuple.elements.emplace_back(), ShapeAtDepth(element, depth + 1, limits));
  }
  return tuple;
}

// The field in which a literal keeps its elements is named after their type.
const FieldDescriptor* ElementsField(Type type) {
  return xla::LiteralProto::descriptor()->FindFieldByName(std::string(Name(type)) + 's');
}

template <typename T>
std::string_view BytesOf(const RepeatedField<T>& values) {
  if (values.empty()) return "";
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// `scratch` is there for a message that does not hold its bytes as a string, as ours do.
std::string_view ElementBytes(const xla::LiteralProto& proto, Type type, std::string& scratch) {
  switch (type) {
    case Type::kPred:
      return BytesOf(proto.preds());
    case Type::kS32:
      return BytesOf(proto.s32s());
    case Type::kS64:
      return BytesOf(proto.s64s());
    case Type::kU32:
      return BytesOf(proto.u32s());
    case Type::kU64:
      return BytesOf(proto.u64s());
    case Type::kF32:
      return BytesOf(proto.f32s());
    case Type::kF64:
      return BytesOf(proto.f64s());
    case Type::kC64:
      return BytesOf(proto.c64s());
    case Type::kC128:
      return BytesOf(proto.c128s());
    default:
      return xla::LiteralProto::GetReflection()->GetStringReference(proto, ElementsField(type),
                                                                    &scratch);
  }
}

template <typename T>
void Fill(RepeatedField<T>* values, std::string_view bytes) {
  const int count = static_cast<int>(bytes.size() / sizeof(T));
  if (count == 0) return;
  values->Reserve(values->size() + count);
  bytes.copy(reinterpret_cast<char*>(values->AddNAlreadyReserved(count)), bytes.size());
}

void SetElementBytes(xla::LiteralProto& proto, Type type, std::string bytes) {
  switch (type) {
    case Type::kPred:
      return Fill(proto.mutable_preds(), bytes);
    case Type::kS32:
      return Fill(proto.mutable_s32s(), bytes);
    case Type::kS64:
      return Fill(proto.mutable_s64s(), bytes);
    case Type::kU32:
      return Fill(proto.mutable_u32s(), bytes);
    case Type::kU64:
      return Fill(proto.mutable_u64s(), bytes);
    case Type::kF32:
      return Fill(proto.mutable_f32s(), bytes);
    case Type::kF64:
      return Fill(proto.mutable_f64s(), bytes);
    case Type::kC64:
      return Fill(proto.mutable_c64s(), bytes);
    case Type::kC128:
      return Fill(proto.mutable_c128s(), bytes);
    default:
      xla::LiteralProto::GetReflection()->SetString(&proto, ElementsField(type), std::move(bytes));
  }
}

// `decoded`, if there is one, stands for the proto's elements.
StatusOr<Literal> ArrayLiteral(const xla::LiteralProto& proto, const Shape& shape,
                               std::optional<Literal> decoded = std::nullopt) {
  if (!shape.is_array() || Contains(shape.dims, kUnbounded)) {
    return InvalidArgument("there are no literals of shape {}", ToString(shape));
  }
  if (!proto.dynamic_sizes().empty() && ToDims(proto.dynamic_sizes()) != shape.dims) {
    return Unimplemented("a literal of shape {} is smaller than its bounds", ToString(shape));
  }
  std::string scratch;
  const std::string_view bytes =
      decoded ? decoded->bytes() : ElementBytes(proto, shape.type, scratch);
  if (std::ssize(bytes) != shape.byte_size()) {
    return InvalidArgument("a literal of shape {} holds {} bytes instead of {}", ToString(shape),
                           bytes.size(), shape.byte_size());
  }
  const Dims layout = shape.minor_to_major();
  Literal array = decoded && std::ranges::is_sorted(layout, std::greater())
                      ? decoded->Reinterpret(shape.type, shape.dims)
                      : FromBytesInLayout(shape.type, shape.dims, layout, bytes);
  decoded.reset();  // Or writing to the array would copy it.
  ClearUnusedBits(array);
  return array;
}

// Each element of a tuple states its shape again. Only the arrays' are read, so that a deep tuple
// takes linear time.
StatusOr<Literal> LiteralAtDepth(const xla::LiteralProto& proto, int64_t depth,
                                 const ReadLimits& limits) {
  if (proto.shape().element_type() != xla::TUPLE) {
    ASSIGN_OR_RETURN(const Shape shape, ShapeFromProto(proto.shape(), limits));
    return shape.is_token() ? Literal::Token() : ArrayLiteral(proto, shape);
  }
  if (depth >= limits.max_nesting) return NestedTooDeeply(limits.max_nesting);
  std::vector<Literal> elements;
  for (const xla::LiteralProto& element : proto.tuple_literals()) {
    ASSIGN_OR_RETURN(elements.emplace_back(), LiteralAtDepth(element, depth + 1, limits));
  }
  return Literal::Tuple(std::move(elements));
}

void FillLiteralProto(xla::LiteralProto& proto, const Literal& literal, const Shape& shape) {
  xla::ShapeProto& shape_proto = *proto.mutable_shape();
  shape_proto.set_element_type(static_cast<xla::PrimitiveType>(literal.type()));
  for (size_t i = 0; i < shape.elements.size(); ++i) {
    xla::LiteralProto& element = *proto.add_tuple_literals();
    FillLiteralProto(element, literal.elements()[i], shape.elements[i]);
    *shape_proto.add_tuple_shapes() = element.shape();
  }
  if (!shape.is_array()) return;

  const Dims layout = shape.minor_to_major();
  shape_proto.mutable_dimensions()->Add(literal.dims().begin(), literal.dims().end());
  for (int64_t i = 0; i < shape.rank(); ++i) shape_proto.add_is_dynamic_dimension(false);
  shape_proto.mutable_layout()->mutable_minor_to_major()->Add(layout.begin(), layout.end());
  shape_proto.mutable_layout()->set_tail_padding_alignment_in_elements(1);
  SetElementBytes(proto, literal.type(), BytesInLayout(literal, layout));
}

}  // namespace

int MessageDepthLimit(const ReadLimits& limits) {
  // From a snapshot down to a tuple, and from its last array down to a tile, with room to spare.
  constexpr int64_t kSurroundingMessages = 16;
  return static_cast<int>(std::min<int64_t>(limits.max_nesting + kSurroundingMessages,
                                            std::numeric_limits<int>::max()));
}

bool ParseMessage(std::string_view bytes, const ReadLimits& limits,
                  google::protobuf::MessageLite& message) {
  if (bytes.size() > kMaxMessageBytes) return false;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(MessageDepthLimit(limits));
  return message.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

StatusOr<Shape> ShapeFromProto(const xla::ShapeProto& proto, const ReadLimits& limits) {
  return ShapeAtDepth(proto, 0, limits);
}

StatusOr<Literal> LiteralFromProto(const xla::LiteralProto& proto, const ReadLimits& limits) {
  return LiteralAtDepth(proto, 0, limits);
}

StatusOr<Literal> LiteralFromProto(const xla::LiteralProto& proto, const LargeArray& elements,
                                   Input input, const ReadLimits& limits) {
  ASSIGN_OR_RETURN(const Shape shape, ShapeFromProto(proto.shape(), limits));
  if (!shape.is_array() || ElementsField(shape.type)->number() != elements.field)
    return LiteralFromProto(proto, limits);
  std::optional<Literal> decoded = DecodeElements(elements, ByteWidth(shape.type), input);
  if (!decoded)
    return InvalidArgument("the elements of a literal of shape {} are malformed", ToString(shape));
  return ArrayLiteral(proto, shape, std::move(decoded));
}

StatusOr<std::string> WriteLiteralProto(const Literal& literal, const Shape& shape) {
  Status too_large =
      WithHint(ResourceExhausted("the value is larger than the 2 GiB that a LiteralProto can hold"),
               "write it as .npy files");
  size_t size = 0;
  for (const Literal* leaf : Leaves(literal)) size += leaf->bytes().size();
  if (size > kMaxMessageBytes) return too_large;
  xla::LiteralProto proto;
  FillLiteralProto(proto, literal, shape);
  if (proto.ByteSizeLong() > kMaxMessageBytes) return too_large;
  return proto.SerializeAsString();
}

StatusOr<Literal> ReadLiteralProto(std::string_view bytes, const ReadLimits& limits) {
  xla::LiteralProto proto;
  if (!ParseMessage(bytes, limits, proto)) return InvalidArgument("this is not a LiteralProto");
  return LiteralFromProto(proto, limits);
}

}  // namespace hlod::formats
