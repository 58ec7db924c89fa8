/* Results and their messages. */
#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "front.h"

static const char *const kNames[] = {
    [ncclSuccess] = "no error",
    [ncclUnhandledCudaError] = "unhandled cuda error",
    [ncclSystemError] = "unhandled system error",
    [ncclInternalError] = "internal error",
    [ncclInvalidArgument] = "invalid argument",
    [ncclInvalidUsage] = "invalid usage",
    [ncclRemoteError] = "remote error",
    [ncclInProgress] = "operation in progress",
    [ncclTimeout] = "timeout",
};

typedef struct {
  ncclResult_t result;
  size_t cause;    /* Where the text goes on after the result's name. */
  char text[2200]; /* Its last byte stays 0. */
} Failure;

/* Callers take NCCL's strings to last, and pass them between threads. So one is never freed, and is
 * overwritten only after this many other failures. */
constexpr unsigned kKept = 32;
static Failure failures[kKept];
static unsigned count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static thread_local const Failure *mine;

ncclResult_t fail(ncclResult_t result, const char *format, ...) {
  Failure failure = {.result = result};
  failure.cause = (size_t)sprintf(failure.text, "%s: ", kNames[result]);
  char *end = stpcpy(failure.text + failure.cause, "dfccl: ");
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(end, sizeof failure.text - (size_t)(end - failure.text), format, arguments);
  va_end(arguments);

  pthread_mutex_lock(&lock);
  /* A watchdog hears of one failure again and again. */
  if (strcmp(failures[count % kKept].text, failure.text) != 0) failures[++count % kKept] = failure;
  mine = &failures[count % kKept];
  pthread_mutex_unlock(&lock);
  return result;
}

ncclResult_t translate(dfccl_status status) {
  /* Most callers were built before ncclTimeout. */
  static const ncclResult_t kResults[] = {
      [DFCCL_INVALID] = ncclInvalidArgument, [DFCCL_LIMIT] = ncclInvalidUsage,
      [DFCCL_CLOSED] = ncclInvalidUsage,     [DFCCL_MISMATCH] = ncclInvalidUsage,
      [DFCCL_PEER] = ncclRemoteError,        [DFCCL_TIMEOUT] = ncclRemoteError,
      [DFCCL_INTERRUPTED] = ncclSystemError, [DFCCL_SYSTEM] = ncclSystemError,
      [DFCCL_FORKED] = ncclInvalidUsage,     [DFCCL_INTERNAL] = ncclInternalError,
      [DFCCL_DEADLOCK] = ncclInvalidUsage,
  };
  if (status == DFCCL_OK) return ncclSuccess;
  const bool known = status < sizeof kResults / sizeof *kResults;
  return fail(known ? kResults[status] : ncclInternalError, "%s", dfccl_last_error());
}

ncclResult_t check_stamp(const ncclStamp *stamp, const char *name) {
  if (stamp->magic == NCCL_MAGIC && stamp->size > sizeof *stamp) return ncclSuccess;
  return fail(ncclInvalidArgument, "the %s was not set from its initializer", name);
}

const char *ncclGetErrorString(ncclResult_t result) {
  if ((unsigned)result > ncclTimeout) return "unknown result code";
  if (result == ncclSuccess) return kNames[result];
  pthread_mutex_lock(&lock);
  const Failure *failure = mine && mine->result == result ? mine : &failures[count % kKept];
  const char *text = failure->result == result ? failure->text : kNames[result];
  pthread_mutex_unlock(&lock);
  return text;
}

/* As in NCCL, it is the process's latest, whatever the communicator. */
const char *ncclGetLastError(ncclComm_t comm) {
  (void)comm;
  pthread_mutex_lock(&lock);
  const char *text = failures[count % kKept].text + failures[count % kKept].cause;
  pthread_mutex_unlock(&lock);
  return text;
}
