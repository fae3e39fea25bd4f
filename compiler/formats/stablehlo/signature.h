// What a module's attributes and those of its entry function say of the program as a whole.
#pragma once

#include "compiler/formats/stablehlo/attribute_values.h"
#include "compiler/formats/stablehlo/syntax.h"
#include "compiler/hlo/module.h"

namespace hlod::formats::stablehlo {

// `main`, or else the only public function.
StatusOr<const Function*> FindEntry(const Syntax& syntax);

// Sets the shapes and layouts of the parameters and the result, and the donations.
Status SetSignature(Module& module, const Syntax& syntax, const Function& entry, const Text& text);

}  // namespace hlod::formats::stablehlo
