/* Loading the Go core at first use.
 *
 * Go's threads do not survive a fork, and a call into Go from the child would hang.
 * Loading late lets a process link this library and then fork its ranks.
 */
#ifndef DFCCL_LOADER_H
#define DFCCL_LOADER_H

#include "core.h"

/* Sets *core, or fails and writes to message, which holds DFCCL_MESSAGE_BYTES. */
dfccl_status dfccl_load_core(const dfccl_core **core, char *message);

#endif /* DFCCL_LOADER_H */
