// The precompiled header of the folders that speak JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "common.h"
