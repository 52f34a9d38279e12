package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

type flags struct {
	DSN       string `required:""`
	Token     string
	TokenFile string
}

func parse(args ...string) (f flags, help string, err error) {
	var text strings.Builder
	_, err = kong.Must(&f, kong.DefaultEnvars("X"), kong.Resolvers(kong.ResolverFunc(valueFromFile)), kong.Writers(&text, &text), kong.Exit(func(int) {})).Parse(args)
	return f, text.String(), err
}

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFileFillsARequiredFlagAndYieldsToTheCommandLine(t *testing.T) {
	t.Setenv("X_DSN_FILE", file(t, "u:s3cret, $x @host\r\n"))
	if f, _, err := parse(); err != nil || f.DSN != "u:s3cret, $x @host" {
		t.Errorf("got %q, %v", f.DSN, err)
	}
	if f, _, err := parse("--dsn=other"); err != nil || f.DSN != "other" {
		t.Errorf("got %q, %v", f.DSN, err)
	}
	t.Setenv("X_TOKEN", "s3cret")
	if _, help, _ := parse("--help"); !strings.Contains(help, "X_DSN") || strings.Contains(help, "s3cret") {
		t.Errorf("the help is %q", help)
	}
}

func TestAFileFromWindowsGivesTheSameValue(t *testing.T) {
	for _, text := range []string{"\ufeffé\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00", "\r\né"} {
		t.Setenv("X_DSN_FILE", file(t, text))
		if f, _, err := parse(); err != nil || f.DSN != "é" {
			t.Errorf("%q gave %q, %v", text, f.DSN, err)
		}
	}
}

func TestAVariableThatHasItsOwnFlagIsLeftToIt(t *testing.T) {
	path := file(t, "token")
	t.Setenv("X_TOKEN_FILE", path)
	if f, _, err := parse("--dsn=d"); err != nil || f.Token != "" || f.TokenFile != path {
		t.Errorf("got %+v, %v", f, err)
	}
}

func TestMistakesAreNamedWithoutTheSecret(t *testing.T) {
	for want, env := range map[string][2]string{
		"both X_DSN and X_DSN_FILE": {"s3cret", file(t, "s3cret")},
		"X_DSN_FILE: no such file":  {"", "s3cret"},
		"is empty":                  {"", file(t, "\n")},
	} {
		t.Setenv("X_DSN", env[0])
		t.Setenv("X_DSN_FILE", env[1])
		if _, _, err := parse(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}
