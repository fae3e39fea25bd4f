// The canonical form of a module, and its fingerprint.
#pragma once

#include "compiler/hlo/module.h"
#include "support/digest.h"

namespace hlod {

// The one spelling of a verified module that all its equivalent spellings share. Instructions keep
// their provenance, and `origin` numbers them through the whole module.
Module Canonicalize(const Module& module);

// The digest of everything in a canonical module that bears on its meaning.
Digest Fingerprint(const Module& canonical);

}  // namespace hlod
