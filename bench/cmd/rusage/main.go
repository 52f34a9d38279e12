// Command rusage runs a program, and prints its CPU nanoseconds and peak resident bytes.
//
// Linux starts a child's peak at its parent's, and the harness holds whole data sets in memory.
// So the programs that it measures are children of this small one.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: rusage PROGRAM [ARGUMENT...]")
	}
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
	state := cmd.ProcessState
	fmt.Println(int64(state.UserTime()+state.SystemTime()), state.SysUsage().(*syscall.Rusage).Maxrss<<10)
}
