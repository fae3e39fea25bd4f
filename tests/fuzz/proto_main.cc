// Serialized modules. A change to raw bytes mostly breaks the lengths around it, and never gets
// past Protocol Buffers' own parser; so most mutations here change one field of the parsed message.
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/unknown_field_set.h>

#include "compiler/formats/proto/xla_hlo.pb.h"
#include "compiler/hlo/opcode.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutation.h"

namespace hlod {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

struct Field {
  Message* message;
  const FieldDescriptor* descriptor;
};

// The fields that are set, however deep, and for each message one that may not be.
void CollectFields(Message& message, Random& random, std::vector<Field>& fields) {
  const Reflection& reflection = *message.GetReflection();
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  if (type.field_count() == 0) return;  // A message whose presence is all that hlod reads.
  fields.push_back({&message, type.field(static_cast<int>(random() % type.field_count()))});
  std::vector<const FieldDescriptor*> present;
  reflection.ListFields(message, &present);
  for (const FieldDescriptor* field : present) {
    fields.push_back({&message, field});
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
    if (!field->is_repeated()) {
      CollectFields(*reflection.MutableMessage(&message, field), random, fields);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      CollectFields(*reflection.MutableRepeatedMessage(&message, field, i), random, fields);
    }
  }
}

// Sets or appends a value by way of the wire format, which is alike for all integer types.
void AddValue(const Field& field, Random& random) {
  google::protobuf::UnknownFieldSet wire;
  const int number = field.descriptor->number();
  if (field.descriptor->name() == "opcode") {
    wire.AddLengthDelimited(number, std::string(Name(AnyOpcode(random))));
  } else if (field.descriptor->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
    wire.AddLengthDelimited(number, "");
  } else {
    wire.AddVarint(number, InterestingInteger(random));
  }
  std::string bytes;
  std::ignore = wire.SerializeToString(&bytes);
  std::ignore = field.message->MergeFromString(bytes);
}

void Mutate(const Field& field, Random& random) {
  const Reflection& reflection = *field.message->GetReflection();
  const int size =
      field.descriptor->is_repeated() ? reflection.FieldSize(*field.message, field.descriptor) : 0;
  const auto choice = random() % 8;
  if (choice == 0) return reflection.ClearField(field.message, field.descriptor);
  if (choice > 2 || size == 0) AddValue(field, random);
  if (size == 0) return;
  // Together these insert, replace, move or remove an element.
  const int last = reflection.FieldSize(*field.message, field.descriptor) - 1;
  reflection.SwapElements(field.message, field.descriptor, static_cast<int>(random() % size), last);
  if (choice > 1 && choice < 7) reflection.RemoveLast(field.message, field.descriptor);
}

}  // namespace
}  // namespace hlod

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned int seed) {
  hlod::Random random(seed);
  hlod::xla::HloModuleProto module;
  if (random() % 4 == 0 || !module.ParseFromArray(data, static_cast<int>(size))) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  std::vector<hlod::Field> fields;
  hlod::CollectFields(module, random, fields);
  hlod::Mutate(fields[random() % fields.size()], random);
  if (!module.SerializeToArray(data, static_cast<int>(max_size))) return size;
  return module.GetCachedSize();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hlod::ExerciseModule({reinterpret_cast<const char*>(data), size});
  return 0;
}
