package cli

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
static const char *own_path(void) {
	Dl_info self;
	return dladdr(own_path, &self) ? self.dli_fname : "";
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [--] COMMAND [ARGUMENT...]",
		Short: "Run a program that was written for NCCL on dfccl",
		Long:  "Become COMMAND, with dfccl's libnccl.so.2 preloaded into it and into the processes that it starts.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, words []string) error {
			return become(words, filepath.Join(filepath.Dir(C.GoString(C.own_path())), "nccl", "libnccl.so.2"))
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// become returns only if it fails.
func become(words []string, library string) error {
	// The dynamic linker would only warn, and the program would run on NCCL.
	if _, err := os.Stat(library); err != nil {
		return fmt.Errorf("the drop-in for NCCL is missing: %w", err)
	}
	if strings.ContainsAny(library, ":;$") {
		return fmt.Errorf("%q cannot be preloaded, because the dynamic linker gives :, ; and $ a meaning", library)
	}
	path, err := exec.LookPath(words[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return err
	}
	if strings.Contains(library, " ") { // It would end an entry of LD_PRELOAD.
		prepend("LD_LIBRARY_PATH", filepath.Dir(library))
		library = filepath.Base(library)
	}
	prepend("LD_PRELOAD", library)
	// Python ignores these, which the program would inherit. A handler does not outlast exec.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE, unix.SIGXFSZ)
	return fmt.Errorf("running %s: %w", path, unix.Exec(path, words, os.Environ()))
}

func prepend(variable, entry string) {
	if rest := os.Getenv(variable); rest != "" {
		entry += ":" + rest
	}
	_ = os.Setenv(variable, entry) // It fails only for a NUL.
}
