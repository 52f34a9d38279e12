package engine

import (
	"time"

	"github.com/prometheus/procfs"
)

// cpuOf is the user and system time of a running process, or zero for the pid zero.
func cpuOf(pid int) (time.Duration, error) {
	if pid == 0 {
		return 0, nil
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err
}
