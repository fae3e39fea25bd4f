// The short forms in which StableHLO, CHLO, func and Shardy print their operations. Most are a list
// of operands and `keyword = value`, which one loop reads; the keywords then get the names that the
// generic form has for them.
#include <algorithm>

#include "compiler/formats/stablehlo/region_parser.h"
#include "compiler/formats/stablehlo/tokens.h"

namespace hlod::formats::stablehlo {
namespace {

// A value without a keyword goes by its place among those.
constexpr std::string_view kOrdinals[] = {"first", "second", "third"};

struct Keyword {
  std::string_view operation;
  std::string_view keyword;
  std::string_view key;
  std::string_view second_key;  // For `[0] x [1]`.
};

constexpr Keyword kKeywords[] = {
    {"broadcast", "sizes", "broadcast_sizes"},
    {"broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"call", "first", "callee"},
    {"compare", "first", "comparison_direction"},
    {"compare", "second", "compare_type"},
    {"composite", "first", "name"},
    {"concatenate", "dim", "dimension"},
    {"convolution", "dim_numbers", "dimension_numbers"},
    {"convolution", "lhs_dilate", "lhs_dilation"},
    {"convolution", "pad", "padding"},
    {"convolution", "reverse", "window_reversal"},
    {"convolution", "rhs_dilate", "rhs_dilation"},
    {"convolution", "stride", "window_strides"},
    {"custom_call", "first", "call_target_name"},
    {"dot", "precision", "precision_config"},
    {"dot_general", "batching_dims", "lhs_batching_dimensions", "rhs_batching_dimensions"},
    {"dot_general", "contracting_dims", "lhs_contracting_dimensions", "rhs_contracting_dimensions"},
    {"dot_general", "precision", "precision_config"},
    {"dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"dynamic_iota", "dim", "iota_dimension"},
    {"dynamic_slice", "sizes", "slice_sizes"},
    {"einsum", "config", "einsum_config"},
    {"fft", "length", "fft_length"},
    {"fft", "type", "fft_type"},
    {"get_dimension_size", "dim", "dimension"},
    {"get_tuple_element", "first", "index"},
    {"iota", "dim", "iota_dimension"},
    {"pad", "high", "edge_padding_high"},
    {"pad", "interior", "interior_padding"},
    {"pad", "low", "edge_padding_low"},
    {"reverse", "dims", "dimensions"},
    {"rng", "distribution", "rng_distribution"},
    {"rng_bit_generator", "algorithm", "rng_algorithm"},
    {"set_dimension_size", "dim", "dimension"},
    {"slice", "first", "ranges"},  // The generic form has three lists instead.
    {"transpose", "dims", "permutation"},
    {"unary_einsum", "config", "einsum_config"},
};

Keyword FindKeyword(std::string_view operation, std::string_view keyword) {
  const std::string_view mnemonic = Mnemonic(operation);
  for (const Keyword& row : kKeywords) {
    if (row.operation == mnemonic && row.keyword == keyword) return row;
  }
  return {mnemonic, keyword, keyword};
}

// The `keyword` of `keyword =`, if that comes next.
std::string_view AcceptKeyword(Scanner& in) {
  const Scanner::Position start = in.position();
  const std::string_view word = ReadIdentifier(in);
  if (!word.empty() && in.Accept('=')) return word;
  in.MoveTo(start);
  return {};
}

}  // namespace

void RegionParser::ReadCustom(Draft& op) {
  const std::string_view mnemonic = Mnemonic(op.name);
  if (mnemonic == "constant" || op.name == "sdy.constant") return ReadConstant(op);
  if (mnemonic == "while") return ReadWhile(op);
  if (mnemonic == "reduce") return ReadReduce(op);
  if (mnemonic == "scan" || op.name.ends_with("_computation")) return ReadWithBody(op);
  if (mnemonic == "optimization_barrier" && in_.Accept("()")) return;
  ReadItems(op);
  if (in_.Peek() == ':' || !op.operands.empty() || op.result_count > 0) ReadTypes(op);
}

void RegionParser::ReadItems(Draft& op) {
  size_t unnamed = 0;
  for (char c = in_.Peek(); in_.ok() && c != ':' && c != '}'; c = in_.Peek()) {
    if (c == '%') {
      op.operands.push_back(ReadOperand());
    } else if (in_.rest().starts_with("({")) {
      in_.List('(', ')', [&] { op.regions.push_back(ReadRegion({})); });
    } else if (c == ',' || c == '(' || c == ')') {
      in_.Accept(c);
    } else if (c == '{') {
      ReadOptionalAttributes(op);
    } else if (in_.rest().starts_with("loc(")) {
      return;
    } else if (const std::string_view keyword = AcceptKeyword(in_); !keyword.empty()) {
      ReadKeyword(op, keyword);
    } else if (unnamed < std::size(kOrdinals)) {
      ReadKeyword(op, kOrdinals[unnamed++]);
    } else {
      in_.FailExpected("`:` and the types");
    }
  }
}

void RegionParser::ReadKeyword(Draft& op, std::string_view keyword) {
  if (keyword == "window") {
    return in_.List('{', '}', [&] {
      const Keyword field = FindKeyword(op.name, ReadKey(in_));
      in_.Expect('=');
      op.attributes.push_back({field.key, SkipTerm(in_)});
    });
  }
  const Keyword row = FindKeyword(op.name, keyword);
  std::string_view value = SkipTerm(in_);
  if (!row.second_key.empty()) {
    in_.Expect('x');
    op.attributes.push_back({row.second_key, SkipTerm(in_)});
  } else if (keyword == "dim_numbers") {
    while (in_.Accept('x') || in_.Accept("->")) SkipTerm(in_);
  } else if (row.key == "index" && value.starts_with('[')) {
    value.remove_prefix(1);
  } else if (keyword == "format" && value.starts_with('e') && value.find('m') < value.size()) {
    const size_t m = value.find('m');
    op.attributes.push_back({"exponent_bits", value.substr(1, m - 1)});
    return op.attributes.push_back({"mantissa_bits", value.substr(m + 1)});
  }
  op.attributes.push_back({row.key, value});
}

// {attributes} dense<...> : type
void RegionParser::ReadConstant(Draft& op) {
  if (in_.Peek() == '(') return ReadGeneric(op);
  ReadOptionalAttributes(op);
  op.attributes.push_back({"value", SkipTerm(in_)});
  ReadTypes(op);
}

// (%argument = %operand, ...) : types attributes {...} cond {...} do {...}
void RegionParser::ReadWhile(Draft& op) {
  std::vector<Argument> arguments;
  in_.List('(', ')', [&] {
    arguments.push_back({{ReadSigilName(in_, '%'), op.place.location}});
    in_.Expect('=');
    op.operands.push_back(ReadOperand());
  });
  if (in_.Accept(':')) op.result_types = types_.ReadList();
  CheckOperandTypes(op, op.result_types);
  if (!in_.ok()) return;
  for (size_t i = 0; i < arguments.size(); ++i) arguments[i].type = op.result_types[i];
  if (in_.AcceptWord("attributes")) ReadOptionalAttributes(op);
  for (const std::string_view keyword : {"cond", "do"}) {
    in_.Expect(keyword);
    op.regions.push_back(ReadRegion(arguments));
  }
}

// (%input init: %value), ... applies OP across dimensions = [...] : types
// Without `applies OP`, a reducer follows.
void RegionParser::ReadReduce(Draft& op) {
  std::vector<ValueId> inits;
  do {
    in_.Expect('(');
    op.operands.push_back(ReadOperand());
    in_.Expect("init");
    in_.Expect(':');
    inits.push_back(ReadOperand());
    in_.Expect(')');
  } while (in_.Accept(','));
  op.operands.insert(op.operands.end(), inits.begin(), inits.end());
  const std::string_view combiner = in_.AcceptWord("applies") ? ReadKey(in_) : "";
  in_.Expect("across");
  ReadItems(op);
  ReadTypes(op);
  if (combiner.empty()) return ReadReducer(op);
  if (in_.ok()) op.regions.push_back(ShortReducer(op, combiner));
}

// reducer(%accumulator, %value) (...) {...}. The region takes all accumulators first.
void RegionParser::ReadReducer(Draft& op) {
  in_.Expect("reducer");
  std::vector<Argument> arguments;
  std::vector<Argument> values;
  while (in_.Peek() == '(') {
    const Scanner::Position start = in_.position();
    const std::vector<Argument> pair = ReadArguments();
    if (pair.size() != 2) {
      return in_.Check(start, InvalidArgument("a reducer's arguments come in pairs"));
    }
    arguments.push_back(pair[0]);
    values.push_back(pair[1]);
  }
  arguments.insert(arguments.end(), values.begin(), values.end());
  op.regions.push_back(ReadRegion(std::move(arguments)));
}

Region RegionParser::ShortReducer(const Draft& op, std::string_view combiner) {
  const ValueId first = std::ssize(value_types_);
  const Shape scalar = value_types_[op.operands.back()];
  value_types_.insert(value_types_.end(), 3, scalar);
  return {.first_argument = first,
          .arguments = {{"%accumulator", op.place.location}, {"%value", op.place.location}},
          .operations = {{.name = combiner,
                          .place = op.place,
                          .operands = {first, first + 1},
                          .first_result = first + 2,
                          .result_count = 1}},
          .results = {first + 2}};
}

// chlo.scan(%inputs) inits (%carries) dimension=0 attributes {...} {...} : types
// sdy.manual_computation(%operands) in_shardings=[...] ... (%arguments) {...} : types
void RegionParser::ReadWithBody(Draft& op) {
  if (in_.Peek() == '<') SkipTerm(in_);
  ReadOperands(op);
  if (in_.AcceptWord("inits")) ReadOperands(op);
  for (auto keyword = AcceptKeyword(in_); !keyword.empty(); keyword = AcceptKeyword(in_)) {
    ReadKeyword(op, keyword);
  }
  if (in_.AcceptWord("attributes")) ReadOptionalAttributes(op);
  op.regions.push_back(ReadRegion(in_.Peek() == '(' ? ReadArguments() : std::vector<Argument>()));
  ReadOptionalAttributes(op);
  ReadTypes(op);
}

}  // namespace hlod::formats::stablehlo
