// The versions of the library and of its interface.
#include "hlod/hlod.h"

int hlod_api_version() { return HLOD_API_VERSION; }

const char* hlod_version() { return HLOD_VERSION; }
