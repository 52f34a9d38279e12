// Command accounts is the stateful service of the scale benchmark. It adds amounts to balances,
// and keeps with each balance a kilobyte that cannot be compressed.
package main

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"strconv"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

const paddingBytes = 1000

var (
	deposits = topology.NewTopic("deposits", codec.Text[int64](), codec.Text[int64]())
	// A value is "BALANCE PID". The process id shows which instance ran the task.
	balances = topology.NewTopic("balances", codec.Text[int64](), codec.String)
)

type account struct {
	Balance int64
	// Padding follows from Balance, so that damage to any byte of the state shows.
	Padding []byte
}

func paddingOf(balance int64) []byte {
	random, padding := rand.NewPCG(uint64(balance), 0), make([]byte, 0, paddingBytes)
	for len(padding) < paddingBytes {
		padding = binary.LittleEndian.AppendUint64(padding, random.Uint64())
	}
	return padding
}

func deposit(a account, amount int64) account {
	if a.Balance != 0 && !bytes.Equal(a.Padding, paddingOf(a.Balance)) {
		return account{Balance: -1} // which the benchmark refuses
	}
	return account{a.Balance + amount, paddingOf(a.Balance + amount)}
}

func build(b *topology.Builder) {
	writer := " " + strconv.Itoa(os.Getpid())
	accounts := processors.Aggregate(topology.Read(b, deposits), "state", deposit)
	accounts.Map(func(_ int64, a account) string { return strconv.FormatInt(a.Balance, 10) + writer }).To(balances)
}

func main() { service.Main("accounts", build) }
