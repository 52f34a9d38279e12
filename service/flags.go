package service

import (
	"fmt"
	"time"
	_ "time/tzdata" // a container may have no zone files

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/millrace-go/millrace/internal/cli"
)

type commonFlags struct {
	Namespace      string            `placeholder:"P" help:"Put P before the application id and every topic name."`
	Input          map[string]string `placeholder:"INPUT=TOPIC" mapsep:"," help:"Read an input from another topic, which takes no namespace."`
	Partitions     *int              `placeholder:"N" help:"Partitions of the topics that the service creates, fixed at first start (default 8)."`
	IdleTimeout    time.Duration     `default:"10s" help:"How long a silent partition holds event time back."`
	MaxDeadLetters int               `default:"1000" help:"Stop, uncommitted, after this many dead letters in a row."`
	LogLevel       *string           `enum:"debug,info,warn,error" placeholder:"LEVEL" help:"debug, info, warn or error (default info for run, else warn)."`
}

// Validate refuses the zeros that the driver would take for its defaults.
func (f *commonFlags) Validate() error {
	switch {
	case f.Partitions != nil && *f.Partitions < 1:
		return fmt.Errorf("--partitions is %d; want 1 or more", *f.Partitions)
	case f.IdleTimeout <= 0:
		return fmt.Errorf("--idle-timeout is %v; want at least 1ms", f.IdleTimeout)
	case f.MaxDeadLetters < 1:
		return fmt.Errorf("--max-dead-letters is %d; want 1 or more", f.MaxDeadLetters)
	}
	return nil
}

func (f *commonFlags) logger(env *Env) *zap.Logger {
	level := zapcore.WarnLevel
	if f.LogLevel != nil {
		level, _ = zapcore.ParseLevel(*f.LogLevel) // kong has checked it
	} else if env.Command == Run {
		level = zapcore.InfoLevel
	}
	return cli.Logger(env.stderr, level)
}

// WindowFlags are the flags of a windowed service. Embed them with `embed:""`.
type WindowFlags struct {
	Window time.Duration `default:"5s" help:"Size of the tumbling windows."`
	Delay  time.Duration `default:"2s" help:"How far out of order records may be without being late."`
}

// Validate is called by the flag parser.
func (f *WindowFlags) Validate() error {
	if f.Window < time.Millisecond || f.Window%time.Millisecond != 0 {
		return fmt.Errorf("--window is %v; want whole milliseconds, at least 1ms", f.Window)
	}
	if f.Delay < 0 || f.Delay%time.Millisecond != 0 {
		return fmt.Errorf("--delay is %v; want whole milliseconds, zero or more", f.Delay)
	}
	return nil
}

// A Zone is a flag that names a time zone, as "Asia/Shanghai" or "+08:00". It is never the host's.
type Zone struct {
	*time.Location
}

// UnmarshalText is called by the flag parser.
func (z *Zone) UnmarshalText(text []byte) (err error) {
	name := string(text)
	if at, err := time.Parse("-07:00", name); err == nil {
		_, offset := at.Zone()
		z.Location = time.FixedZone(name, offset)
		return nil
	}
	if z.Location, err = time.LoadLocation(name); err != nil || name == "Local" {
		return fmt.Errorf("%q is not a time zone; want a name such as Asia/Shanghai, or an offset such as +08:00", name)
	}
	return nil
}
