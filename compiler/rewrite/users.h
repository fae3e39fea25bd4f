// Who uses each value of a computation.
#pragma once

#include <cstdint>
#include <span>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include "compiler/hlo/module.h"

namespace hlod {

// As they were when it was made. It goes by pointer, and so lasts through a rewrite.
class Users {
 public:
  explicit Users(const Computation& computation) : users_(computation.instructions.size()) {
    for (const auto& user : computation.instructions) {
      for (const Instruction* operand : user->operands) users_[operand].push_back(user.get());
    }
    users_[computation.root].push_back(nullptr);
  }

  // Once for each operand. Null is the computation's caller, which uses the root.
  std::span<Instruction* const> Of(const Instruction* value) const {
    const auto users = users_.find(value);
    return users == users_.end() ? std::span<Instruction* const>() : users->second;
  }
  int64_t Count(const Instruction* value) const { return std::ssize(Of(value)); }
  // Null unless the value is used just once, and by an instruction.
  Instruction* Sole(const Instruction* value) const {
    return Count(value) == 1 ? Of(value)[0] : nullptr;
  }

  void Inherit(const Instruction* replacement, const Instruction* replaced) {
    users_.insert_or_assign(replacement, List(users_[replaced]));
  }

 private:
  using List = absl::InlinedVector<Instruction*, 2>;
  absl::flat_hash_map<const Instruction*, List> users_;
};

}  // namespace hlod
