// XLA's protos read as their text does.
#include "compiler/formats/proto/proto_reader.h"

#include <random>

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/proto/large_arrays.h"
#include "compiler/formats/proto/literal_proto.h"
#include "compiler/formats/proto/xla_hlo.pb.h"
#include "compiler/formats/text/printer.h"
#include "tests/compiler/formats/reading.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::formats {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string TextOf(const google::protobuf::Message& message, bool one_line = false) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(one_line);
  std::string text;
  EXPECT_TRUE(printer.PrintToString(message, &text));
  return text;
}

TEST(ProtoReaderTest, WhatXlaSerializesHasTheKeyOfTheText) {
  const std::string key = KeyOf(ParseOrDie(DataFile("every_attribute.hlo")));
  xla::HloSnapshot snapshot;
  xla::HloModuleProto& module = *snapshot.mutable_hlo()->mutable_hlo_module();
  ASSERT_TRUE(module.ParseFromString(DataFile("every_attribute.pb")));
  for (const std::string& name : {std::string("m"), std::string(), std::string(10'000, 'm')}) {
    module.set_name(name);
    for (const google::protobuf::Message* message :
         std::initializer_list<const google::protobuf::Message*>{&module, &snapshot.hlo(),
                                                                 &snapshot}) {
      EXPECT_THAT(ReadKey(message->SerializeAsString()), IsOkAndHolds(key))
          << message->GetTypeName() << name.size();
    }
  }
  // The fields that we do not declare are printed under their numbers.
  EXPECT_THAT(ReadKey(TextOf(module)), IsOkAndHolds(key));
  EXPECT_THAT(ReadKey(TextOf(snapshot.hlo())), IsOkAndHolds(key));
  EXPECT_THAT(ReadKey("# A comment\n" + TextOf(snapshot, /*one_line=*/true)), IsOkAndHolds(key));
}

TEST(ProtoReaderTest, WhatANewerXlaSerializesHasTheKeyOfTheText) {
  ASSERT_OK_AND_ASSIGN(const std::string key, ReadKey(DataFile("newer_attributes.hlo")));
  EXPECT_THAT(ReadKey(DataFile("newer_attributes.pb")), IsOkAndHolds(key));
}

// A module of one constant with seeded elements, which `change` may alter before it is serialized.
template <typename Change>
std::string WithConstant(const Shape& shape, Literal& value, Change change) {
  value = Literal::Uninitialized(shape.type, shape.dims);
  std::mt19937 random(static_cast<uint32_t>(shape.type));
  for (char& byte : value.mutable_bytes()) {
    byte = static_cast<char>(random() & (BitWidth(shape.type) < 8 ? 1 : 0xFF));
  }
  xla::HloModuleProto module;
  module.set_name("m");
  xla::HloInstructionProto& constant = *module.add_computations()->add_instructions();
  constant.set_opcode("constant");
  EXPECT_TRUE(constant.mutable_literal()->ParseFromString(WriteLiteralProto(value, shape).value()));
  *constant.mutable_shape() = constant.literal().shape();
  change(*constant.mutable_literal());
  return module.SerializeAsString();
}

TEST(ProtoReaderTest, ReadsLargeArraysPastTheParserAndMayUseUpTheFile) {
  for (const Type type : {Type::kPred, Type::kU4, Type::kBF16, Type::kS32, Type::kU32, Type::kS64,
                          Type::kF32, Type::kC128}) {
    for (const Dims& layout : {Dims{1, 0}, Dims{0, 1}}) {
      SCOPED_TRACE(fmt::format("{} {}", Name(type), layout[0]));
      Shape shape = Shape::Array(type, {300, 300});
      ASSERT_EQ(SetCheckedLayout(shape, layout), OkStatus());
      Literal value;
      const std::string file = WithConstant(shape, value, [](xla::LiteralProto&) {});
      EXPECT_LT(TakeLargeArrays(file).bytes.size(), 100);
      for (const Input input : {Input::kKept, Input::kDisposable}) {
        ASSERT_OK_AND_ASSIGN(const Module module, ParseBinaryProto(file, {}, input));
        EXPECT_TRUE(*module.entry->root->literal == value);
      }
    }
  }
}

TEST(ProtoReaderTest, ChecksLargeArraysAsItDoesSmallOnes) {
  const Shape shape = Shape::Array(Type::kS32, {50'000});
  Literal value;
  const auto error = [&](auto change) {
    return std::string(Message(ParseBinaryProto(WithConstant(shape, value, change)).status()));
  };
  EXPECT_THAT(error([](xla::LiteralProto& literal) { literal.add_s32s(1); }),
              HasSubstr("a literal of shape s32[50000] holds 200004 bytes instead of 200000"));
  EXPECT_THAT(error([](xla::LiteralProto& literal) {
                literal.clear_s32s();
                for (int i = 0; i < 50'000; ++i) literal.add_f32s(1);
              }),
              HasSubstr("a literal of shape s32[50000] holds 0 bytes instead of 200000"));

  std::string endless = WithConstant(shape, value, [](xla::LiteralProto&) {});
  endless.replace(endless.size() / 2, 11, 11, '\x80');
  EXPECT_THAT(Message(ParseBinaryProto(endless).status()),
              HasSubstr("the elements of a literal of shape s32[50000] are malformed"));
}

TEST(ProtoReaderTest, KeepsProvenance) {
  ASSERT_OK_AND_ASSIGN(const Module module, Read(DataFile("every_attribute.pb")));
  const Provenance& zero =
      (*std::ranges::find(module.entry->instructions, "zero", &Instruction::name))->provenance;
  EXPECT_EQ(zero.op_name, "jit(f)/\"zero\"");
  EXPECT_EQ(zero.source_file, "model.py");
  EXPECT_EQ(zero.source_line, 12);
}

// A module whose entry holds a parameter `x` with id 1, and then `root`, with id 0.
std::string WithRoot(std::string_view root, std::string_view module_fields = "") {
  return fmt::format(R"(computations {{
      name: "main"
      instructions {{ name: "x" opcode: "parameter" id: 4294967297 shape {{ element_type: F32 }} }}
      instructions {{ name: "root" {} }}
    }} {})",
                     root, module_fields);
}

TEST(ProtoReaderTest, SkipsUnknownFieldsInTextFormat) {
  ASSERT_OK_AND_ASSIGN(
      const Module module,
      Read(WithRoot(R"(opcode: "negate" operand_ids: 1 frontend_attributes { map { key: "a" } }
                       shape { element_type: F32 layout { format: DENSE dim_unique: [true] } })",
                    "entry_computation_name: 'main'")));
  EXPECT_EQ(PrintInstruction(*module.entry->root), "root = f32[] negate(x)");
  EXPECT_FALSE(module.has_program_shape);
}

TEST(ProtoReaderTest, FollowsTheSchedule) {
  ASSERT_OK_AND_ASSIGN(
      const Module module,
      Read(WithRoot(R"(opcode: "after-all" shape { element_type: TOKEN })",
                    "schedule { sequences { key: 0 value { instruction_ids: [0, 1] } } }")));
  EXPECT_EQ(module.entry->instructions[0]->name(), "root");
}

TEST(ProtoReaderTest, FindsABackendConfigAmongThePayloads) {
  ASSERT_OK_AND_ASSIGN(
      const Module module,
      Read(WithRoot(R"(opcode: "custom-call" custom_call_target: "f" shape { element_type: F32 }
                       backend_config_payload { id: 0 })",
                    "payloads: 'config'")));
  EXPECT_EQ(module.entry->root->attributes.bytes(Attr::kBackendConfig), "config");
}

TEST(ProtoReaderTest, WhatItDoesNotKnowIsUnimplemented) {
  const struct {
    std::string_view root, message;
  } kCases[] = {
      {R"(opcode: "fly\n")", R"(hlod does not know the operation `fly\x0a`)"},
      {R"(opcode: "negate" shape { element_type: 99 })", "hlod does not know the element type 99"},
      {R"(opcode: "fft" shape { element_type: C64 } fft_type: 9)",
       "hlod does not know the value 9 of `fft_type`"},
      {R"(opcode: "convolution" shape { element_type: F32 } sparsity_config { rhs {} })",
       "products of sparse or block-scaled operands are not supported"},
  };
  for (const auto& [root, message] : kCases) {
    EXPECT_THAT(Read(WithRoot(root)),
                StatusIs(StatusCode::kUnimplemented, fmt::format("in `root`: {}", message)));
  }
}

TEST(ProtoReaderTest, NamesEachFault) {
  const struct {
    std::string_view root, message;
  } kCases[] = {
      {"", "in `root`: the instruction has no opcode"},
      {R"(opcode: "negate" metadata { source_file: "model.py" source_line: 7 })",
       "in `root` from model.py:7: a shape has no element type"},
      {R"(opcode: "iota" shape { element_type: F32 dimensions: -1 })",
       "in `root`: a shape has a dimension of size -1"},
      {R"(opcode: "negate" shape { element_type: F32 } operand_ids: 0)",
       "in `root`: no instruction so far has id 0"},
      {R"(opcode: "call" shape { element_type: F32 } called_computation_ids: 0)",
       "in `root`: no computation so far has id 0"},
      {R"(opcode: "tuple" shape { element_type: TUPLE } id: 1)",
       "in `root`: another instruction has id 1"},
      {R"(opcode: "tuple" shape { element_type: TUPLE } id: 2)",
       "the root of `main` has id 0, which none of its instructions has"},
      {R"(opcode: "fft" shape { element_type: C64 } fft_type: -1)",
       "in `root`: -1 is not a value of `fft_type`"},
      {R"(opcode: "convolution" shape { element_type: F32 } convolution_dimension_numbers {})",
       "in `root`: {0,0} are not a convolution's dimensions"},
      {R"(opcode: "constant" shape { element_type: F32 }
          literal { shape { element_type: F32 dimensions: 99999999999 } f32s: 1 })",
       "in `root`: a literal of shape f32[99999999999] holds 4 bytes instead of 399999999996"},
  };
  for (const auto& [root, message] : kCases) {
    EXPECT_THAT(Read(WithRoot(root)), StatusIs(StatusCode::kInvalidArgument, std::string(message)));
  }
  for (const std::string_view empty : {"", "HloModule m", "name: 'm'", "\n\x01m"}) {
    EXPECT_THAT(Read(empty),
                StatusIs(StatusCode::kInvalidArgument, "the module has no computation"));
  }
  EXPECT_THAT(
      Read(DataFile("every_attribute.pb").substr(0, 1000)),
      StatusIs(StatusCode::kInvalidArgument, HasSubstr("nor a well-formed HloModuleProto")));
  EXPECT_EQ(LocationOf(Read("name: 'm'\nentry_computation_id: x").status()).line, 2);
}

TEST(ProtoReaderTest, HoldsTuplesToTheLimitOnNesting) {
  const auto nested = [](int depth) {
    const std::string text = WithRoot(fmt::format(
        R"(opcode: "parameter" parameter_number: 1 shape {{ {} element_type: F32 {} }})",
        Repeat("element_type: TUPLE tuple_shapes { ", depth), Repeat("}", depth)));
    xla::HloModuleProto module;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &module));
    return std::array{text, module.SerializeAsString()};
  };
  for (const std::string& bytes : nested(1000)) EXPECT_OK(Read(bytes));
  for (const std::string& bytes : nested(1001)) {
    EXPECT_THAT(Read(bytes), StatusIs(StatusCode::kResourceExhausted, HasSubstr("limit of 1000")));
  }
  EXPECT_THAT(Read("name: 'm' " + Repeat("unknown { ", 1'000'000)),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("too deep")));
  EXPECT_THAT(Read("name: 'm' unknown: " + Repeat("[", 1'000'000)),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("too deep")));
}

TEST(LiteralProtoTest, StoresElementsInTheOrderOfTheLayout) {
  const Literal literal = LiteralOrDie("s32[2,2] {{1, 2}, {3, 4}}");
  ASSERT_OK_AND_ASSIGN(const std::string bytes,
                       WriteLiteralProto(literal, ShapeOrDie("s32[2,2]{0,1}")));
  xla::LiteralProto proto;
  ASSERT_TRUE(proto.ParseFromString(bytes));
  EXPECT_THAT(proto.s32s(), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(proto.shape().layout().minor_to_major(), ElementsAre(0, 1));
  EXPECT_THAT(ReadLiteralProto(bytes), IsOkAndHolds(literal));
}

TEST(LiteralProtoTest, EveryTypeReadsBack) {
  std::vector<Literal> elements = {Literal::Token(), Literal(), LiteralOrDie("f32[0] {}")};
  for (int number = 0; number < 64; ++number) {
    const std::optional<Type> type = TypeFromNumber(number);
    if (type && BitWidth(*type) > 0) elements.push_back(Literal::FromInteger(*type, -1));
  }
  const Literal literal = Literal::Tuple(elements);
  ASSERT_OK_AND_ASSIGN(const std::string bytes, WriteLiteralProto(literal, literal.shape()));
  EXPECT_THAT(ReadLiteralProto(bytes), IsOkAndHolds(literal));
}

}  // namespace
}  // namespace hlod::formats
