// Attributes from XLA's messages.
#pragma once

#include "compiler/formats/common/limits.h"
#include "compiler/formats/proto/xla_hlo.pb.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::formats {

// Gives an instruction, which has its shape and operands, the attributes that the table lists for
// its operation. Whatever else the message holds is passed over, so no proto says what text cannot.
Status ReadProtoAttributes(const xla::HloModuleProto& module, const xla::HloInstructionProto& proto,
                           const ReadLimits& limits, ExpansionBudget& budget,
                           Instruction& instruction);

}  // namespace hlod::formats
