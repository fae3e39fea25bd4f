// Reads the top level of an MLIR file.
#include "compiler/formats/stablehlo/parser.h"

#include <algorithm>

#include "compiler/formats/stablehlo/region_parser.h"
#include "compiler/formats/stablehlo/tokens.h"
#include "compiler/formats/stablehlo/types.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

class FileParser {
 public:
  FileParser(Scanner& in, ExpansionBudget& budget)
      : in_(in), types_(in, budget), regions_(in, types_, budget, syntax_.types) {}

  Syntax Read() && {
    while (!in_.AtEnd()) {
      if (in_.Accept("{-#")) {
        ReadResources();
      } else if (in_.Peek() == '#') {
        ReadAlias();
      } else if (in_.Peek() == '!') {
        types_.ReadAlias();
      } else {
        ReadDeclaration(/*is_outermost=*/true);
      }
    }
    return std::move(syntax_);
  }

 private:
  void ReadAlias() {
    const std::string_view name = ReadSigilName(in_, '#');
    in_.Expect('=');
    const std::string_view loc = SkipLoc(in_);
    if (loc.empty()) {
      SkipTerm(in_);
    } else {
      syntax_.aliases.push_back({name, loc});
    }
  }

  // dialect_resources: { builtin: { name: "0x..." } } #-}
  void ReadResources() {
    const auto read_key = [&] {
      const std::string_view key = ReadKey(in_);
      in_.Expect(':');
      return key;
    };
    while (in_.ok() && !in_.Accept("#-}")) {
      read_key();
      in_.List('{', '}', [&] {
        read_key();
        in_.List('{', '}', [&] {
          const std::string_view name = read_key();
          syntax_.resources[name] = SkipTerm(in_);
        });
      });
      in_.Accept(',');
    }
  }

  void ReadDeclaration(bool is_outermost) {
    const Scanner::Position start = in_.position();
    const bool is_generic = in_.Peek() == '"';
    const std::string_view name = is_generic ? ReadQuoted(in_) : ReadIdentifier(in_);
    if ((name == "module" || name == "builtin.module") && is_outermost) {
      if (std::exchange(has_module_, true)) {
        in_.Check(start, InvalidArgument("a file holds one module, and this is the second"));
      }
      is_generic ? ReadGenericModule() : ReadModule();
    } else if (name == "func.func") {
      Function& function = syntax_.functions.emplace_back();
      function.place = {.location = in_.LocationOf(start), .operation = name};
      is_generic ? ReadGenericFunction(function) : ReadFunction(function);
    } else if (name == "sdy.mesh") {
      is_generic ? ReadGenericMesh() : ReadMesh();
    } else {
      in_.MoveTo(start);
      in_.FailExpected("`func.func`");
    }
    SkipLoc(in_);
  }

  void ReadModule() {
    if (in_.Peek() == '@') syntax_.name = ReadString(in_);
    if (in_.AcceptWord("attributes")) ReadDictionary(in_, syntax_.attributes, true);
    ReadModuleBody();
  }

  void ReadGenericModule() {
    ReadGeneric(syntax_.attributes, [&] { ReadModuleBody(); });
    if (Seek(syntax_.attributes, "sym_name")) syntax_.name = ReadString(in_);
    Resume();
  }

  void ReadModuleBody() {
    in_.Expect('{');
    while (!in_.AtEnd() && in_.Peek() != '}') ReadDeclaration(/*is_outermost=*/false);
    in_.Expect('}');
  }

  void ReadMesh() {
    const std::string name = ReadString(in_);
    in_.Expect('=');
    syntax_.meshes[name] = ReadAxesAndDevices();
    if (in_.Peek() == '{') SkipTerm(in_);
  }

  void ReadGenericMesh() {
    Dictionary attributes;
    ReadGeneric(attributes, [] {});
    const std::string name = Seek(attributes, "sym_name") ? ReadString(in_) : "";
    if (Seek(attributes, "mesh")) syntax_.meshes[name] = ReadAxesAndDevices();
    Resume();
  }

  // <["x"=2, "y"=2], device_ids=[3, 2, 1, 0]>
  Mesh ReadAxesAndDevices() {
    Mesh mesh;
    in_.Accept("#sdy.mesh");
    in_.Expect('<');
    in_.List('[', ']', [&] {
      mesh.axis_names.push_back(ReadString(in_));
      in_.Expect('=');
      mesh.axis_sizes.push_back(in_.Integer());
    });
    if (in_.Accept(',')) {
      in_.Expect("device_ids");
      in_.Expect('=');
      mesh.device_ids = in_.Integers('[', ']');
    }
    in_.Expect('>');
    return mesh;
  }

  // () <{properties}> ({region}) {attributes} : () -> ()
  template <typename ReadRegion>
  void ReadGeneric(Dictionary& attributes, ReadRegion read_region) {
    for (const char c : {'(', ')'}) in_.Expect(c);
    if (in_.Accept('<')) {
      ReadDictionary(in_, attributes, true);
      in_.Expect('>');
    }
    if (in_.Accept('(')) {
      read_region();
      in_.Expect(')');
    }
    if (in_.Peek() == '{') ReadDictionary(in_, attributes, true);
    for (const std::string_view token : {":", "(", ")", "->", "(", ")"}) in_.Expect(token);
    after_generic_ = in_.position();
  }

  // Goes back to an attribute of what ReadGeneric has just read, if it has that one.
  bool Seek(const Dictionary& attributes, std::string_view key) {
    const auto found = std::ranges::find(attributes, key, &NamedAttribute::key);
    if (found != attributes.end()) Revisit(in_, found->value);
    return found != attributes.end();
  }
  void Resume() { in_.MoveTo(after_generic_); }

  void ReadFunction(Function& function) {
    function.is_private = in_.AcceptWord("private") || in_.AcceptWord("nested");
    if (!function.is_private) in_.AcceptWord("public");
    if (in_.Peek() != '@') in_.FailExpected("the function's name");
    function.name = ReadString(in_);
    std::vector<Argument> arguments;
    in_.List('(', ')', [&] {
      Argument& argument = arguments.emplace_back();
      if (in_.Peek() == '%') argument.place = regions_.ReadArgumentName();
      argument.type = ReadTypeWithAttributes(function.argument_attributes);
      argument.place.loc = SkipLoc(in_);
    });
    std::vector<Shape> results;
    const bool has_results = in_.Accept("->");
    if (has_results && in_.Peek() == '(') {
      in_.List('(', ')',
               [&] { results.push_back(ReadTypeWithAttributes(function.result_attributes)); });
    } else if (has_results) {
      results.push_back(types_.Read());
    }
    if (in_.AcceptWord("attributes")) SkipTerm(in_);
    function.has_body = in_.Peek() == '{';
    if (!function.has_body) return;
    function.body = regions_.ReadRegion(std::move(arguments));
    CheckResults(function, results);
  }

  Shape ReadTypeWithAttributes(std::vector<Dictionary>& attributes) {
    Shape type = types_.Read();
    attributes.emplace_back();
    if (in_.Peek() == '{') ReadDictionary(in_, attributes.back(), true);
    return type;
  }

  void ReadGenericFunction(Function& function) {
    Dictionary attributes;
    ReadGeneric(attributes, [&] {
      const Scanner::Position start = in_.position();
      function.has_body = !(in_.Accept('{') && in_.Accept('}'));
      if (!function.has_body) return;
      in_.MoveTo(start);
      function.body = regions_.ReadRegion({});
    });
    if (Seek(attributes, "sym_name")) function.name = ReadString(in_);
    if (Seek(attributes, "sym_visibility")) function.is_private = ReadString(in_) != "public";
    if (Seek(attributes, "arg_attrs")) function.argument_attributes = ReadDictionaries();
    if (Seek(attributes, "res_attrs")) function.result_attributes = ReadDictionaries();
    if (function.has_body && Seek(attributes, "function_type")) {
      types_.ReadList();
      in_.Expect("->");
      CheckResults(function, in_.Peek() == '(' ? types_.ReadList() : std::vector{types_.Read()});
    }
    Resume();
  }

  std::vector<Dictionary> ReadDictionaries() {
    std::vector<Dictionary> list;
    in_.List('[', ']', [&] { ReadDictionary(in_, list.emplace_back(), true); });
    return list;
  }

  void CheckResults(const Function& function, const std::vector<Shape>& declared) {
    if (!in_.ok()) return;
    const std::vector<Shape> returned = syntax_.TypesOf(function.body.results);
    if (std::ranges::equal(declared, returned, Compatible)) return;
    in_.Check(function.place.operation,
              InvalidArgument("{} is declared to give {}, but returns {}", Excerpt(function.name),
                              ToString(OneOrTuple(declared)), ToString(OneOrTuple(returned))));
  }

  Scanner& in_;
  Syntax syntax_;
  TypeReader types_;
  RegionParser regions_;
  bool has_module_ = false;
  Scanner::Position after_generic_ = nullptr;
};

}  // namespace

Syntax Parse(Scanner& in, ExpansionBudget& budget) { return FileParser(in, budget).Read(); }

}  // namespace hlod::formats::stablehlo
