package main

/*
#include <stdlib.h>
#include "core.h"
static inline int post(int (*bulletin)(void *, const char *, char *), uintptr_t user, const char *key, char *note) {
	return bulletin((void *)user, key, note);
}
*/
import "C"

import (
	"errors"
	"sync"
	"unsafe"
)

// bulletin is dfccl_config.bulletin, which must not be called once dfccl_comm_init has returned.
type bulletin struct {
	mu       sync.Mutex
	callback *[0]byte
	user     C.uintptr_t
}

func (b *bulletin) call(key, note string) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	name, text := C.CString(key), make([]C.char, C.DFCCL_NOTE_BYTES+1)
	defer C.free(unsafe.Pointer(name))
	writeText(&text[0], C.DFCCL_NOTE_BYTES, note)
	if b.callback == nil || C.post(b.callback, b.user, name, &text[0]) != 0 {
		return "", errors.New("the program could not use its bulletin")
	}
	return C.GoString(&text[0]), nil
}

func (b *bulletin) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.callback = nil
}
