package program

import "syscall"

// attributes gives the child a group of its own, so that Ctrl-C lets weir finish its batch.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
