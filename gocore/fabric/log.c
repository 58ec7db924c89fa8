// Plugins log from their own threads and from exit handlers, even in a forked child, where Go
// cannot be called. So the lines wait here until Go asks.
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "calls.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char text[LOG_BYTES];
static size_t used;
static atomic_bool verbose;

void dfnet_be_verbose(void) { verbose = true; }

void dfnet_log(int level, unsigned long topics, const char *file, int line, const char *format,
               ...) {
  if (level > (verbose ? NET_INFO : NET_WARNING)) return;
  char message[1024] = "";
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);

  pthread_mutex_lock(&lock);
  if (sizeof text - used <= sizeof message) used = 0;  // The newest lines explain a failure.
  used += sprintf(text + used, "%s\n", message);
  pthread_mutex_unlock(&lock);
}

char *dfnet_take_log(void) {
  pthread_mutex_lock(&lock);
  char *lines = used ? strndup(text, used) : NULL;
  used = 0;
  pthread_mutex_unlock(&lock);
  return lines;
}
