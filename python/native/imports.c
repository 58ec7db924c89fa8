/* Pointing the entries through which one loaded library calls others at wrappers. */
#include "native.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

/* In the order that the dynamic linker looks, so that a preloaded library keeps its place. */
static void *resolve(void *library, const char *name) {
  void *function = dlsym(RTLD_DEFAULT, name);
  return function ? function : dlsym(library, name);
}

/* The linker makes whole pages of the RELRO segment read-only. Any other entry is writable. */
static bool redirect(void **entry, void *to, uintptr_t relro_start, uintptr_t relro_end) {
  uintptr_t size = (uintptr_t)getpagesize(), page = (uintptr_t)entry & -size;
  bool sealed = page >= (relro_start & -size) && page < (relro_end & -size);
  if (sealed && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(entry, to, __ATOMIC_RELEASE);
  if (sealed) mprotect((void *)page, size, PROT_READ);
  return true;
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

static int hook_library(void *library, const Hook *hooks, size_t count) {
  Object object = {0};
  if (dlinfo(library, RTLD_DI_LINKMAP, &object.map) != 0) return 0;
  dl_iterate_phdr(find_relro, &object);

  /* glibc has made these addresses absolute, unless the section is read-only. */
  uintptr_t base = object.map->l_addr, tags[DT_JMPREL + 1] = {0};
  for (const ElfW(Dyn) *entry = object.map->l_ld; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL) tags[entry->d_tag] = entry->d_un.d_val;
  }
  if (tags[DT_PLTREL] != DT_RELA || tags[DT_JMPREL] < base) return 0;
  const ElfW(Rela) *relocations = (const ElfW(Rela) *)tags[DT_JMPREL];
  const ElfW(Sym) *symbols = (const ElfW(Sym) *)tags[DT_SYMTAB];
  int hooked = 0;
  for (const Hook *hook = hooks; hook < hooks + count; hook++) {
    void *function = resolve(library, hook->name);
    if (!function) break;
    *hook->function = function;
    for (size_t i = 0; hook->wrapper && i < tags[DT_PLTRELSZ] / sizeof *relocations; i++) {
      size_t name = symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
      if (strcmp((const char *)tags[DT_STRTAB] + name, hook->name) != 0) continue;
      hooked += redirect((void **)(base + relocations[i].r_offset), hook->wrapper,
                         object.relro_start, object.relro_end);
    }
  }
  return hooked;
}

int hook_imports(const char *name, const Hook *hooks, size_t count) {
  void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD); /* Never closed, as it now calls us. */
  return library ? hook_library(library, hooks, count) : 0;
}
