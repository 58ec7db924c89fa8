#include "dfccl.h"

/* The one place that states the version: pyproject.toml reads it from here. */
const char *dfccl_version(void) { return "0.1.0"; }
