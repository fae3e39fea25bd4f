// What each kind of record is stored under. docs/cache.md gives the reasons.
#pragma once

#include <optional>
#include <string_view>

#include "cache/key.h"
#include "cache/record.h"
#include "config/module_config.h"
#include "config/target.h"
#include "daemon/jobs/machine.h"
#include "daemon/protocol/requests.h"

namespace hlod {

// Everything besides the module that selects an artifact.
struct Recipe {
  ModuleConfig config;
  Target target;
  Finding toolchain;
  bool cubins = true;
};

Key ArtifactKey(std::string_view fingerprint, const Recipe& recipe);
// Of the alias that leads from a file's bytes to that key.
Digest ArtifactAlias(const Digest& file, const Recipe& recipe);
Digest NicknameAlias(const Nickname& nickname, const Recipe& recipe);
// A description holds whatever of the config bears on its kernel.
Digest KernelKey(std::string_view description, const Recipe& recipe);

Digest EvaluationKey(std::string_view fingerprint, const EvaluateRequest& request);
Digest EvaluationAlias(const EvaluateRequest& request);
// Of an evaluation's result in one format.
Digest FormattedKey(const Digest& evaluation, LiteralFormat format);

Record MakeAlias(const Digest& alias, const Digest& key);
std::optional<Digest> AliasTarget(const std::optional<Record>& alias);

// "module", "config", "target" or "toolchain": where a part of an ArtifactKey comes from.
std::string_view GroupOfPart(std::string_view name);

}  // namespace hlod
