package program

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

func executable(info fs.FileInfo) bool {
	return slices.Contains([]string{".exe", ".cmd", ".bat"}, strings.ToLower(filepath.Ext(info.Name())))
}

// attributes gives the child a group of its own, so that Ctrl-C lets weir finish its batch.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// killGroup leaves what the child has started to notice the end of its input.
func killGroup(*os.Process) {}

// killedFromOutside cannot tell, since whoever ends a process chooses its code. A record must fail twice to be blamed.
func killedFromOutside(*os.ProcessState) bool { return false }
