// Greeter prints its arguments, then waits for an interrupt and exits with code 3.
package main

import (
	"fmt"
	"os"
	"os/signal"
)

func main() {
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	fmt.Println(os.Args[1:])
	<-interrupted
	fmt.Fprint(os.Stderr, "goodbye")
	os.Exit(3)
}
