/* Knowing when the main thread is blocked on a stream, in .item(), .cpu(), .to() and their like.
 *
 * Neither CUDA nor PyTorch will say. So the entries through which PyTorch's own libraries call
 * three of the CUDA runtime's functions are pointed at wrappers, which leave a note and go on to
 * the function. No other library's calls change.
 */
#include "native.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>

enum { DEVICE_TO_HOST = 2 }; /* cudaMemcpyDeviceToHost */

static int (*get_device)(int *);
static int (*device_synchronize)(void);
static int (*stream_synchronize)(void *);
static int (*memcpy_async)(void *, const void *, size_t, int, void *);

/* Only the main thread writes these. `calls` is odd during a call, and publishes the rest. */
static atomic_ulong calls;
static atomic_int noted_sync, noted_device;
static _Atomic(void *) noted_stream;

static bool begin(dfccl_sync sync, void *stream) {
  int device;
  if ((unsigned long)pthread_self() != main_thread || get_device(&device) != 0) return false;
  noted_sync = sync;
  noted_device = device;
  noted_stream = stream;
  calls++;
  return true;
}

static int end(bool noted, int result) {
  if (noted) calls++;
  return result;
}

static int noting_device_synchronize(void) {
  bool noted = begin(DFCCL_SYNC_DEVICE, NULL);
  return end(noted, device_synchronize());
}

static int noting_stream_synchronize(void *stream) {
  bool noted = begin(DFCCL_SYNC_STREAM, stream);
  return end(noted, stream_synchronize(stream));
}

/* A copy to pageable memory returns only once the stream has made it. */
static int noting_memcpy_async(void *to, const void *from, size_t bytes, int kind, void *stream) {
  bool noted = kind == DEVICE_TO_HOST && begin(DFCCL_SYNC_STREAM, stream);
  return end(noted, memcpy_async(to, from, bytes, kind, stream));
}

/* It reports only a call that the census before it saw too, since a copy to pinned memory is brief.
 */
void read_sync(dfccl_census *census) {
  static unsigned long seen;
  unsigned long before = seen;
  seen = calls;
  int sync = noted_sync;
  census->device = noted_device;
  census->stream = noted_stream;
  if (seen % 2 && seen == before && seen == calls) census->sync = sync;
}

static const struct {
  const char *name;
  void **function, *wrapper;
} hooks[] = {
    {"cudaDeviceSynchronize", (void **)&device_synchronize, noting_device_synchronize},
    {"cudaStreamSynchronize", (void **)&stream_synchronize, noting_stream_synchronize},
    {"cudaMemcpyAsync", (void **)&memcpy_async, noting_memcpy_async},
};

/* In the order that the dynamic linker looks, so that a preloaded library keeps its place. */
static void *resolve(void *library, const char *name) {
  void *function = dlsym(RTLD_DEFAULT, name);
  return function ? function : dlsym(library, name);
}

/* The linker makes whole pages of the RELRO segment read-only. Any other entry is writable. */
static void redirect(void **entry, void *to, uintptr_t relro_start, uintptr_t relro_end) {
  uintptr_t size = (uintptr_t)getpagesize(), page = (uintptr_t)entry & -size;
  bool sealed = page >= (relro_start & -size) && page < (relro_end & -size);
  if (sealed && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0) return;
  __atomic_store_n(entry, to, __ATOMIC_RELEASE);
  if (sealed) mprotect((void *)page, size, PROT_READ);
}

typedef struct {
  const struct link_map *map;
  uintptr_t relro_start, relro_end;
} Object;

static int find_relro(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *data) {
  Object *object = data;
  for (int i = 0; info->dlpi_addr == object->map->l_addr && i < info->dlpi_phnum; i++) {
    if (info->dlpi_phdr[i].p_type != PT_GNU_RELRO) continue;
    object->relro_start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
    object->relro_end = object->relro_start + info->dlpi_phdr[i].p_memsz;
  }
  return 0;
}

static void watch(void *library) {
  Object object = {0};
  void *getter = resolve(library, "cudaGetDevice");
  if (!getter || dlinfo(library, RTLD_DI_LINKMAP, &object.map) != 0) return;
  get_device = getter;
  dl_iterate_phdr(find_relro, &object);

  /* glibc has made these addresses absolute, unless the section is read-only. */
  uintptr_t base = object.map->l_addr, tags[DT_JMPREL + 1] = {0};
  for (const ElfW(Dyn) *entry = object.map->l_ld; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL) tags[entry->d_tag] = entry->d_un.d_val;
  }
  if (tags[DT_PLTREL] != DT_RELA || tags[DT_JMPREL] < base) return;
  const ElfW(Rela) *relocations = (const ElfW(Rela) *)tags[DT_JMPREL];
  const ElfW(Sym) *symbols = (const ElfW(Sym) *)tags[DT_SYMTAB];
  for (size_t i = 0; i < tags[DT_PLTRELSZ] / sizeof *relocations; i++) {
    const char *name =
        (const char *)tags[DT_STRTAB] + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
    for (size_t h = 0; h < sizeof hooks / sizeof *hooks; h++) {
      void *function = strcmp(name, hooks[h].name) == 0 ? resolve(library, name) : NULL;
      if (!function) continue;
      *hooks[h].function = function;
      redirect((void **)(base + relocations[i].r_offset), hooks[h].wrapper, object.relro_start,
               object.relro_end);
    }
  }
}

PyObject *native_watch_syncs(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  const char *names[] = {"libc10_cuda.so", "libtorch_cuda.so", "libtorch_python.so"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    void *library =
        dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD); /* Never closed, as it now calls us. */
    if (library) watch(library);
  }
  return Py_NewRef(Py_None);
}
