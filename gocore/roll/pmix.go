package roll

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

// What the PMIx standard fixes of pmix_value_t, pmix_info_t and pmix_pdata_t.
typedef struct { uint16_t type; char *string; char rest[64]; } pmix_value;
typedef struct { char key[512]; uint32_t flags; pmix_value value; } pmix_info;
typedef struct { char nspace[256]; uint32_t rank; } pmix_proc;
typedef struct { pmix_proc proc; char key[512]; pmix_value value; } pmix_pdata;

// Each function takes up to four pointers and sizes, and ignores the rest.
static int pmix_call(void *function, void *a, size_t b) {
  return ((int (*)(void *, size_t, void *, size_t))function)(a, b, NULL, 0);
}

static int pmix_init(void *function, pmix_info *info, size_t count) {
  pmix_proc self;
  return ((int (*)(pmix_proc *, pmix_info *, size_t))function)(&self, info, count);
}

void dfccl_pmix_finalize_at_exit(void *finalize);
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unsafe"
)

// AtPMIx pins the note in the name service of Open MPI's mpirun.
//
// For version 5, server is PMIX_SERVER_URI41. Its MPI_Init fails beside an earlier client,
// so the client leaves after each call.
//
// For version 4, server is "". It gives a process its job's data only once, so unless MPI
// came first, the client stays until the C library's exit, without which mpirun fails the job.
func AtPMIx(job Job, server string) Desk {
	return &boardDesk{job, "mpirun's name service", "", func() board { return &pmix{libraries: pmixLibraries, server: server} }}
}

const (
	pmixString   = 3
	pmixNotFound = -46
)

// A pmix is one of the library's users, which it counts. MPI may be another.
type pmix struct {
	libraries func() []string
	server    string
	library   unsafe.Pointer // Set while connected.
}

func (p *pmix) pin(key, note string) error {
	if err := p.connect(); err != nil {
		return err
	}
	info := pmixInfo(key, note)
	defer C.free(unsafe.Pointer(info.value.string))
	return pmixError("Publish", p.call("Publish", unsafe.Pointer(info), 1))
}

func (p *pmix) read(key string) (string, error) {
	if err := p.connect(); err != nil {
		return "", err
	}
	data := C.pmix_pdata{key: pmixKey(key)}
	status := p.call("Lookup", unsafe.Pointer(&data), 1)
	if status == pmixNotFound {
		return "", nil
	}
	if status != 0 || data.value._type != pmixString {
		return "", pmixError("Lookup", status)
	}
	defer C.free(unsafe.Pointer(data.value.string))
	return C.GoString(data.value.string), nil
}

func (p *pmix) unpin(key string) {
	if p.library != nil {
		keys := [2]*C.char{C.CString(key)}
		defer C.free(unsafe.Pointer(keys[0]))
		p.call("Unpublish", unsafe.Pointer(&keys), 0)
	}
}

func (p *pmix) close() {
	if p.library != nil {
		p.call("Finalize", nil, 0)
		C.dlclose(p.library)
		p.library = nil
	}
}

func (p *pmix) connect() error {
	if p.library != nil {
		return nil
	}
	var failures []string
	for _, path := range p.libraries() {
		err := p.load(path)
		if err == nil {
			return nil
		}
		p.library, failures = nil, append(failures, fmt.Sprintf("%s: %v", path, err))
	}
	return fmt.Errorf("no PMIx library works (%s): set DFCCL_RENDEZVOUS to tcp://HOST:PORT on rank 0's host",
		strings.Join(failures, "; "))
}

func (p *pmix) load(path string) error {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	const flags = C.RTLD_LAZY | C.RTLD_GLOBAL // Its plug-ins need its symbols.
	if p.library = C.dlopen(name, flags); p.library == nil {
		return errors.New("cannot be loaded")
	}
	start := p.symbol("Init")
	if start == nil {
		return errors.New("has no PMIx_Init")
	}
	first := p.call("Initialized", nil, 0) == 0
	if first && p.server != "" {
		uri, listener, err := linger(p.server)
		if err != nil {
			return err
		}
		defer listener.Close()
		info := pmixInfo("pmix.srvr.uri", "PMIX_SERVER_URI41;"+uri)
		defer C.free(unsafe.Pointer(info.value.string))
		return pmixError("Init", C.pmix_init(start, info, 1))
	}
	if err := pmixError("Init", C.pmix_init(start, nil, 0)); err != nil {
		return err
	}
	if first && C.pmix_init(start, nil, 0) == 0 { // The user that stays.
		C.dlopen(name, flags)
		C.dfccl_pmix_finalize_at_exit(p.symbol("Finalize"))
	}
	return nil
}

func (p *pmix) call(function string, data unsafe.Pointer, count C.size_t) C.int {
	if symbol := p.symbol(function); symbol != nil {
		return C.pmix_call(symbol, data, count)
	}
	return -1
}

func (p *pmix) symbol(function string) unsafe.Pointer {
	// Open MPI 4 may rename the symbols of its own copy.
	for _, prefix := range []string{"PMIx_", "OPAL_MCA_PMIX3X_PMIx_"} {
		name := C.CString(prefix + function)
		symbol := C.dlsym(p.library, name)
		C.free(unsafe.Pointer(name))
		if symbol != nil {
			return symbol
		}
	}
	return nil
}

func pmixError(function string, status C.int) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("PMIx_%s failed with status %d", function, status)
}

// pmixInfo leaves the string for the caller to free.
func pmixInfo(key, value string) *C.pmix_info {
	return &C.pmix_info{key: pmixKey(key), value: C.pmix_value{_type: pmixString, string: C.CString(value)}}
}

func pmixKey(key string) (array [512]C.char) {
	for i := range len(key) {
		array[i] = C.char(key[i])
	}
	return array
}

// pmixLibraries prefers the copy that MPI has loaded here, and then the launcher's own.
func pmixLibraries() []string {
	library := regexp.MustCompile(`(?m)/.*/(libpmix\.so[.\d]*|mca_pmix_pmix3x\.so)$`)
	parent := regexp.MustCompile(`(?m)^PPid:\s*(\d+)`)
	const byName = "libpmix.so.2"
	for pid := "self"; ; {
		maps, _ := os.ReadFile("/proc/" + pid + "/maps")
		if path := library.Find(maps); path != nil {
			return []string{string(path), byName}
		}
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		found := parent.FindSubmatch(status)
		if found == nil {
			return []string{byName}
		}
		pid = string(found[1])
	}
}
