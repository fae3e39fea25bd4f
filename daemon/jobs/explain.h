// The method `explain`.
#pragma once

#include "daemon/jobs/context.h"
#include "daemon/protocol/answer.h"
#include "daemon/protocol/requests.h"

namespace hlod {

// Says whether a compile would hit; and if not, what sets it apart from the nearest earlier one and
// how many of its kernels are stored. It plans the module, but generates and stores nothing.
Task<StatusOr<Answer>> Explain(JobContext& context, CompileRequest request, const Urgency& urgency);

}  // namespace hlod
