// The options of the custom calls of NVIDIA's libraries.
#pragma once

#include <charconv>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "compiler/hlo/shape.h"

namespace hlod {

// A protocol buffer written as JSON, in which a missing or mistyped field has its default.
class BackendConfig {
 public:
  using Json = nlohmann::json;

  explicit BackendConfig(const Json& json) : json_(&json) {}

  // Older versions of XLA wrote the fields of `wrapper` without it.
  BackendConfig Unwrapped(const char* wrapper) const {
    return json_->contains(wrapper) ? Field(wrapper) : *this;
  }
  BackendConfig Field(const char* name) const {
    static const Json kMissing;
    return BackendConfig(json_->contains(name) ? json_->at(name) : kMissing);
  }
  double Number(const char* name, double otherwise) const {
    const Json& field = *Field(name).json_;
    return field.is_number() ? field.get<double>() : otherwise;
  }
  bool Flag(const char* name) const { return *Field(name).json_ == true; }
  std::string Text(const char* name) const { return TextOf(*Field(name).json_); }

  std::vector<std::string> Texts(const char* name) const {
    std::vector<std::string> texts;
    for (const Json& item : *Field(name).json_) texts.push_back(TextOf(item));
    return texts;
  }
  // What is no integer reads as -1, which is no dimension either.
  Dims Integers(const char* name) const {
    Dims integers;
    for (const std::string& text : Texts(name)) {
      std::from_chars(text.data(), text.data() + text.size(), integers.emplace_back(-1));
    }
    return integers;
  }

 private:
  static std::string TextOf(const Json& json) {
    if (json.is_number_integer()) return std::to_string(json.get<int64_t>());
    return json.is_string() ? json.get<std::string>() : "";
  }

  const Json* json_;
};

}  // namespace hlod
