// Reads each form of attribute, and the tables of stack frames.
#include "compiler/formats/text/attribute_reader.h"

#include <algorithm>

#include "compiler/formats/common/replica_groups.h"
#include "compiler/formats/text/literal_reader.h"
#include "compiler/formats/text/shape_reader.h"

namespace hlod::formats {
namespace {

int64_t ReadEnumerator(Scanner& in, const AttributeSyntax& syntax) {
  const Scanner::Position start = in.position();
  if (const auto value = FindEnumerator(syntax, in.Word())) return *value;
  in.MoveTo(start);
  // Some enumerations have no value 0.
  in.FailExpected("one of " + Join(syntax.names.subspan(syntax.names[0].empty()), ", "));
  return 0;
}

Literal ReadNumber(Scanner& in, Type type) {
  const Scanner::Position start = in.position();
  std::optional<Literal> value = ReadValue(in, Shape::Scalar(type));
  if (!value) in.Check(start, InvalidArgument("expected a number"));
  return value && in.ok() ? *std::move(value) : Literal::FromDouble(type, 0);
}

Dims ReadPairs(Scanner& in) {
  Dims pairs;
  in.List('{', '}', [&] {
    in.Expect('{');
    pairs.push_back(in.Integer());
    in.Expect(',');
    pairs.push_back(in.Integer());
    in.Expect('}');
  });
  return pairs;
}

void ReadSlice(Scanner& in, Attributes& attributes) {
  Dims starts;
  Dims limits;
  Dims strides;
  in.List('{', '}', [&] {
    in.Expect('[');
    starts.push_back(in.Integer());
    in.Expect(':');
    limits.push_back(in.Integer());
    strides.push_back(in.Accept(':') ? in.Integer() : 1);
    in.Expect(']');
  });
  attributes.SetList(Attr::kSliceStarts, std::move(starts))
      .SetList(Attr::kSliceLimits, std::move(limits))
      .SetList(Attr::kSliceStrides, std::move(strides));
}

// "3x3"
Dims ReadSizes(Scanner& in) {
  Dims sizes;
  do {
    sizes.push_back(in.Integer());
  } while (in.AcceptTouching('x'));
  return sizes;
}

void ReadPadding(Scanner& in, Attributes& attributes, bool has_interior) {
  Dims low;
  Dims high;
  Dims interior;
  do {
    low.push_back(in.Integer());
    in.Expect('_');
    high.push_back(in.Integer());
    if (has_interior) interior.push_back(in.AcceptTouching('_') ? in.Integer() : 0);
  } while (in.AcceptTouching('x'));
  attributes.SetList(Attr::kPadLow, std::move(low))
      .SetList(Attr::kPadHigh, std::move(high))
      .SetList(Attr::kPadInterior, std::move(interior));
}

void ReadWindowField(Scanner& in, Attributes& attributes) {
  const Scanner::Position start = in.position();
  const std::string_view key = in.Name("a field of the window, or `}`");
  in.Expect('=');
  const auto* field = std::ranges::find(kWindowFields, key, &WindowField::key);
  if (key == "size") {
    attributes.SetList(Attr::kWindowSize, ReadSizes(in));
  } else if (key == "pad") {
    ReadPadding(in, attributes, /*has_interior=*/false);
  } else if (field != std::end(kWindowFields)) {
    attributes.SetList(field->attr, ReadSizes(in));
  } else {
    in.Check(start, InvalidArgument("a window has no field {}", Excerpt(key)));
  }
}

void ReadWindow(Scanner& in, Attributes& attributes) {
  const Scanner::Position start = in.position();
  in.Expect('{');
  while (in.ok() && !in.Accept('}')) ReadWindowField(in, attributes);

  const size_t rank = attributes.list(Attr::kWindowSize).size();
  const auto complete = [&](const WindowField& field) {
    const size_t given = attributes.list(field.attr).size();
    if (given == 0) attributes.SetList(field.attr, Dims(rank, field.default_value));
    if (given != 0 && given != rank) {
      in.Check(start, InvalidArgument("the window's `size` has {} dimensions, but its `{}` has {}",
                                      rank, field.key, given));
    }
  };
  std::ranges::for_each(kWindowFields, complete);
  complete({"pad", Attr::kPadLow, 0});
  complete({"pad", Attr::kPadHigh, 0});
}

// "b01f" gives the positions of b, f, 0 and 1. A `?` holds a place that has no role.
Dims ReadLabels(Scanner& in, std::string_view letters) {
  const std::string_view rest = in.rest();
  const auto is_label = [](char c) { return IsLetter(c) || IsDigit(c) || c == '?'; };
  const std::string_view labels(rest.begin(), std::ranges::find_if_not(rest, is_label));
  in.MoveTo(labels.data() + labels.size());

  const std::string roles = std::string(letters) + "0123456789";
  const size_t count = labels.size() - std::ranges::count(labels, '?');
  Dims positions;
  for (const char role : roles.substr(0, std::max(count, letters.size()))) {
    if (const size_t at = labels.find(role); at != std::string_view::npos) positions.push_back(at);
  }
  if (count < letters.size() || positions.size() != count) {
    in.Check(labels, InvalidArgument("{} must hold `{}`, `{}` and the digits from 0 on, once each",
                                     Excerpt(labels), letters[0], letters[1]));
  }
  return positions;
}

void ReadDimLabels(Scanner& in, Attributes& attributes) {
  for (const DimLabels& part : kDimLabels) {
    attributes.SetList(part.attr, ReadLabels(in, part.letters));
    in.Expect(part.separator);
  }
}

TransposedIota ReadTransposedIota(Scanner& in) {
  TransposedIota iota = {.dims = in.Integers('[', ']')};
  iota.permutation = in.AcceptTouching('T') ? in.Integers('(', ')') : Iota(std::ssize(iota.dims));
  return iota;
}

IotaGroups ReadIotaGroups(Scanner& in) {
  IotaGroups groups;
  in.Expect('[');
  groups.count = in.Integer();
  in.Expect(',');
  groups.size = in.Integer();
  in.Expect(']');
  in.Expect("<=");
  groups.devices = ReadTransposedIota(in);
  return groups;
}

// ['x'=2,'y'=4], device_ids=([4,2]T(1,0)) {'y':(2)2}
MeshGroups ReadMeshGroups(Scanner& in) {
  MeshGroups groups;
  absl::flat_hash_map<std::string_view, int64_t> axes;
  in.List('[', ']', [&] {
    axes[in.PlainString()] = std::ssize(groups.axis_sizes);
    in.Expect('=');
    groups.axis_sizes.push_back(in.Integer());
  });
  if (in.Accept(',')) {
    in.Expect("device_ids=");
    in.List('(', ')', [&] {
      if (in.Peek() == '[') {
        groups.device_iota = ReadTransposedIota(in);
      } else {
        groups.device_ids.push_back(in.Integer());
      }
    });
  }
  in.List('{', '}', [&] {
    const auto found = axes.find(in.PlainString());
    MeshGroups::Axis& axis = groups.grouped.emplace_back();
    axis.index = found == axes.end() ? -1 : found->second;
    if (!in.Accept(":(")) return;
    axis.pre_size = in.Integer();
    in.Expect(')');
    axis.size = in.Integer();
  });
  return groups;
}

void ReadReplicaGroups(Scanner& in, Attributes& attributes, ExpansionBudget& budget) {
  const Scanner::Position start = in.position();
  if (in.Peek() == '[') {
    in.Check(start, SetReplicaGroups(attributes, ReadIotaGroups(in), budget));
  } else if (in.AcceptWord("mesh")) {
    in.Check(start, SetReplicaGroups(attributes, ReadMeshGroups(in), budget));
  } else {
    std::vector<Dims> groups;
    in.List('{', '}', [&] { groups.push_back(in.Integers()); });
    SetReplicaGroups(attributes, groups);
  }
}

// Calls `read_value(key)` for each of "{a=1 b=2}".
template <typename ReadFieldValue>
void ReadFields(Scanner& in, ReadFieldValue read_value) {
  in.Expect('{');
  while (in.ok() && !in.Accept('}')) {
    const std::string_view key = in.Name("a field, or `}`");
    in.Expect('=');
    read_value(key);
    in.Accept(',');
  }
}

Tolerance ReadTolerance(Scanner& in) {
  Tolerance tolerance;
  ReadFields(in, [&](std::string_view key) {
    if (key == "ulps") {
      tolerance.ulps = in.Integer();
    } else if (key == "atol" || key == "rtol") {
      (key == "atol" ? tolerance.atol : tolerance.rtol) = ReadNumber(in, Type::kF64).DoubleAt(0);
    } else {
      in.Check(key, InvalidArgument("a tolerance has no field {}", Excerpt(key)));
    }
  });
  return tolerance;
}

void ReadAccuracy(Scanner& in, Instruction& function) {
  constexpr std::string_view kModes[] = {"default", "highest"};
  ReadFields(in, [&](std::string_view key) {
    if (key == "mode") {
      function.attributes.Set(Attr::kHighestAccuracy, ReadEnumerator(in, {.names = kModes}));
    } else if (key == "tolerance") {
      in.Check(key, SetTolerance(function, ReadTolerance(in)));
    } else {
      in.Check(key, InvalidArgument("`result_accuracy` has no field {}", Excerpt(key)));
    }
  });
}

// The fields of a row of a frame table that lead to a file and a line.
struct FrameRow {
  int64_t file_name_id = 0;
  int64_t file_location_id = 0;
  int64_t line = 0;
};

FrameRow ReadFrameRow(Scanner& in) {
  FrameRow row;
  ReadFields(in, [&](std::string_view key) {
    const int64_t value = in.Integer();
    if (key == "file_name_id") row.file_name_id = value;
    if (key == "file_location_id") row.file_location_id = value;
    if (key == "line") row.line = value;
  });
  return row;
}

template <typename ReadRow>
void ReadTable(Scanner& in, std::string_view title, ReadRow read_row) {
  if (!in.AcceptWord(title)) return;
  while (IsDigit(in.Peek())) read_row(in.Integer());
}

}  // namespace

void ReadAttributeValue(Scanner& in, const AttributeSyntax& syntax, Instruction& instruction,
                        ExpansionBudget& budget) {
  Attributes& attributes = instruction.attributes;
  const Attr attr = syntax.attr;
  const Scanner::Position start = in.position();
  switch (syntax.form) {
    case Form::kInteger:
      attributes.Set(attr, in.Integer());
      break;
    case Form::kBoolean:
      attributes.Set(attr, in.Boolean());
      break;
    case Form::kFloat:
      attributes.Set(attr, ReadNumber(in, Type::kF32).data<uint32_t>()[0]);
      break;
    case Form::kEnum:
      attributes.Set(attr, ReadEnumerator(in, syntax));
      break;
    case Form::kEnumList: {
      Dims values;
      in.List('{', '}', [&] { values.push_back(ReadEnumerator(in, syntax)); });
      attributes.SetList(attr, std::move(values));
      break;
    }
    case Form::kList:
      attributes.SetList(attr, in.Integers());
      break;
    case Form::kListOfOne:
      attributes.SetList(attr, {in.Integer()});
      break;
    case Form::kPairs:
      attributes.SetList(attr, ReadPairs(in));
      break;
    case Form::kString:
      attributes.SetBytes(attr, in.String());
      break;
    case Form::kBackendConfig:
      attributes.SetBytes(attr, in.Peek() == '"' ? in.String() : std::string(in.RawValue()));
      break;
    case Form::kChannelId:
      in.Check(start, SetChannelId(attributes, in.Integer()));
      break;
    case Form::kShape:
      attributes.SetShapes(attr, {ReadShape(in)});
      break;
    case Form::kShapes: {
      std::vector<Shape> shapes;
      in.List('{', '}', [&] { shapes.push_back(ReadShape(in)); });
      attributes.SetShapes(attr, std::move(shapes));
      break;
    }
    case Form::kAliases:
      in.Check(start, SetAliases(instruction, ReadAliases(in, /*with_outputs=*/true)));
      break;
    case Form::kComparisonType:
      in.Check(start, SetComparisonType(instruction, in.Word()));
      break;
    case Form::kComparisonOrder:
      in.Check(start, SetComparisonOrder(instruction, in.Word()));
      break;
    case Form::kAccuracy:
      ReadAccuracy(in, instruction);
      break;
    case Form::kShuffleMode:
      if (const std::string_view mode = in.Word(); mode != "rotate") {
        in.Check(start, Unimplemented("`shuffle` in the mode {} is not supported", Excerpt(mode)));
      }
      break;
    case Form::kOperandEncoding:
      in.Check(start, UnsupportedProduct());
      break;
    case Form::kSlice:
      ReadSlice(in, attributes);
      break;
    case Form::kPadding:
      // XLA prints a scalar's as `padding=`.
      if (IsDigit(in.Peek()) || in.Peek() == '-')
        ReadPadding(in, attributes, /*has_interior=*/true);
      break;
    case Form::kWindow:
      ReadWindow(in, attributes);
      break;
    case Form::kDimLabels:
      ReadDimLabels(in, attributes);
      break;
    case Form::kReplicaGroups:
      ReadReplicaGroups(in, attributes, budget);
      break;
    case Form::kLiteral:
      instruction.literal = std::make_shared<Literal>(ReadLiteral(in));
      break;
    case Form::kCallee:
    case Form::kCallees:
    case Form::kIgnored:
      in.RawValue();
      break;
  }
}

std::vector<Alias> ReadAliases(Scanner& in, bool with_outputs) {
  std::vector<Alias> aliases;
  in.List('{', '}', [&] {
    Alias& alias = aliases.emplace_back();
    if (with_outputs) {
      alias.output_index = in.Integers();
      in.Expect(':');
    }
    in.Expect('(');
    alias.input = in.Integer();
    in.Expect(',');
    alias.input_index = in.Integers();
    if (in.Accept(',') && !in.AcceptWord("may-alias") && !in.AcceptWord("must-alias")) {
      in.FailExpected("`may-alias` or `must-alias`");
    }
    in.Expect(')');
  });
  return aliases;
}

void ReadMetadata(Scanner& in, const FrameTables& frames, Provenance& provenance) {
  ReadFields(in, [&](std::string_view key) {
    if (key == "op_name") {
      provenance.op_name = in.String();
    } else if (key == "source_file") {
      provenance.source_file = in.String();
    } else if (key == "source_line") {
      provenance.source_line = in.Integer();
    } else if (key == "stack_frame_id") {
      frames.Resolve(in.Integer(), provenance);
    } else {
      in.RawValue();
    }
  });
}

FrameTables ReadFrameTables(Scanner& in) {
  FrameTables tables;
  ReadTable(in, "FileNames", [&](int64_t id) { tables.file_names[id] = in.String(); });
  ReadTable(in, "FunctionNames", [&](int64_t) { in.String(); });
  ReadTable(in, "FileLocations", [&](int64_t id) {
    const FrameRow row = ReadFrameRow(in);
    tables.file_locations[id] = {row.file_name_id, row.line};
  });
  ReadTable(in, "StackFrames",
            [&](int64_t id) { tables.frame_locations[id] = ReadFrameRow(in).file_location_id; });
  return tables;
}

}  // namespace hlod::formats
