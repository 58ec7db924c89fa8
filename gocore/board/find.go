package board

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Found is a board that some process of this user holds.
type Found struct {
	Reader
	// PID is its owner's, as this process counts them, or 0 if only peers or children hold it.
	PID int
}

// Find opens every board that this user may read. The caller closes the files.
func Find() (boards []*Found) {
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*") // It skips what it may not read.
	var files []os.FileInfo
	for _, link := range links {
		if target, _ := os.Readlink(link); target != "/memfd:"+name+" (deleted)" {
			continue
		}
		info, err := os.Stat(link)
		if err != nil {
			continue
		}
		at := slices.IndexFunc(files, func(other os.FileInfo) bool { return os.SameFile(info, other) })
		if at < 0 {
			file, err := os.Open(link)
			if err != nil {
				continue
			}
			at, files, boards = len(boards), append(files, info), append(boards, &Found{File: file})
		}
		holder := filepath.Dir(filepath.Dir(link))
		if found := boards[at]; found.PID == 0 && innermostPID(holder) == strconv.Itoa(found.Report().PID) {
			found.PID, _ = strconv.Atoi(filepath.Base(holder))
		}
	}
	return boards
}

// innermostPID returns the number that a process knows itself by, which differs in a container.
func innermostPID(directory string) string {
	status, _ := os.ReadFile(filepath.Join(directory, "status"))
	for line := range strings.Lines(string(status)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "NSpid:" {
			return fields[len(fields)-1]
		}
	}
	return filepath.Base(directory)
}
