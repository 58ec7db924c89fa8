/* A PMIx library that is its own name service, for one name. Offsets are those of pmix_common.h. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { INFO_VALUE = 520, PDATA_KEY = 260, PDATA_VALUE = 776, VALUE_DATA = 8 };
enum { STRING = 3, BAD_PARAM = -27, NO_INIT = -31, NOT_FOUND = -46 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int users;
static char key[512], note[1024];

int PMIx_Initialized(void) { return users > 0; }

int PMIx_Init(void *proc, void *info, size_t count) {
  memset(proc, 0, 260);
  users++;
  return count && strcmp(info, "pmix.srvr.uri") != 0 ? BAD_PARAM : 0;
}

int PMIx_Finalize(void *info, size_t count) { return users-- > 0 ? 0 : NO_INIT; }

int PMIx_Publish(char *info, size_t count) {
  if (users <= 0) return NO_INIT;
  if (count != 1 || *(uint16_t *)(info + INFO_VALUE) != STRING) return BAD_PARAM;
  pthread_mutex_lock(&lock);
  strcpy(key, info);
  strcpy(note, *(char **)(info + INFO_VALUE + VALUE_DATA));
  pthread_mutex_unlock(&lock);
  return 0;
}

int PMIx_Lookup(char *data, size_t count, void *info, size_t info_count) {
  char number[16], *found = NULL;
  if (users <= 0) return NO_INIT;
  if (count != 1 || info_count) return BAD_PARAM;
  snprintf(number, sizeof number, "%d", users - 1);
  pthread_mutex_lock(&lock);
  if (strcmp(data + PDATA_KEY, "other users") == 0) found = strdup(number);
  if (strcmp(data + PDATA_KEY, key) == 0) found = strdup(note);
  pthread_mutex_unlock(&lock);
  if (!found) return NOT_FOUND;
  *(uint16_t *)(data + PDATA_VALUE) = STRING;
  *(char **)(data + PDATA_VALUE + VALUE_DATA) = found;
  return 0;
}

int PMIx_Unpublish(char **keys, void *info, size_t count) {
  pthread_mutex_lock(&lock);
  for (; *keys; keys++) {
    if (strcmp(*keys, key) == 0) key[0] = 0;
  }
  pthread_mutex_unlock(&lock);
  return 0;
}
