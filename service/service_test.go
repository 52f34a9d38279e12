package service_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/mysql"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

var (
	said  = topology.NewTopic("said", codec.String, codec.String)
	heard = topology.NewTopic("echo.heard", codec.String, codec.String)
)

type echoFlags struct {
	service.WindowFlags `embed:""`

	Suffix   string       `help:"Text to add."`
	MySQL    string       `name:"mysql" help:"A database."`
	TimeZone service.Zone `default:"UTC" help:"A zone."`
}

// echo repeats its input, fails on "fail" and panics on "panic".
var echo = service.Service[echoFlags]{
	Name: "echo", About: "Repeats what is said.",
	Build: func(b *topology.Builder, f *echoFlags, env *service.Env) error {
		if f.MySQL != "" {
			db, err := mysql.Open(f.MySQL)
			if err != nil {
				return err
			}
			env.CloseAtExit(db)
		}
		topology.Read(b, said).FlatMap(func(_, text string, emit func(string)) error {
			switch text {
			case "fail":
				return errors.New("cannot say that")
			case "panic":
				panic("shocked")
			}
			emit(text + f.Suffix)
			return nil
		}).To(heard)
		return nil
	},
	Demo: func(d *service.Demo, f *echoFlags) {
		d.Show(heard, func(_, text string) string { return "heard " + text })
		if f.Suffix != "" {
			d.ShowLatest(heard, time.Hour, func(_, text string) string { return "last heard " + text })
		}
		d.Say("Listen.")
		for _, text := range []string{"one", "two", "hello\x1b[2J"} {
			d.Send("said", []byte(text))
		}
		d.Sleep(time.Hour)
	},
}

type result struct {
	code           int
	stdout, stderr string
}

func run(ctx context.Context, stdin string, args ...string) result {
	var stdout, stderr bytes.Buffer
	code := echo.Run(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a=b, c.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// deafAddress is a port of the test's own that hangs up on every caller.
func deafAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

// closedAddress is a port that the test had, and has closed.
func closedAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestMistakesGetOneLineThatNamesTheRemedy(t *testing.T) {
	locked := t.TempDir()
	if err := os.Mkdir(filepath.Join(locked, "echo"), 0o700); err != nil {
		t.Fatal(err)
	}
	lock := flock.New(filepath.Join(locked, "echo", "lock"))
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { lock.Close() })
	closed, deaf := closedAddress(t), deafAddress(t)
	on := func(broker string, args ...string) []string {
		return append([]string{"run", "--brokers", broker, "--state-dir", t.TempDir()}, args...)
	}
	words := strings.Fields
	for name, c := range map[string]struct{ args, want []string }{
		"no command":         {nil, words("run local --help")},
		"misspelt flag":      {words("run --borkers x"), words("--borkers --brokers")},
		"no brokers":         {words("run"), words("--brokers")},
		"broker has no port": {on("kafka"), words("--brokers HOST:PORT")},
		"closed port":        {on(closed), []string{closed, "start it", "--brokers"}},
		"not a broker":       {on(deaf), []string{deaf, "--brokers"}},
		"locked directory":   {on(deaf, "--state-dir", locked), []string{locked, "another instance", "--state-dir"}},
		"directory is file":  {on(deaf, "--state-dir", file(t, "")), words("--state-dir")},
		"bad DSN":            {on(deaf, "--mysql", "root:secret@localhost"), words("DSN tcp(host:3306)")},
		"short session":      {on(deaf, "--session-timeout", "0"), words("--session-timeout 1s")},
		"negative standbys":  {on(deaf, "--standbys=-1"), words("--standbys zero")},
		"no unit":            {words("describe --window 5"), words("--window unit")},
		"zero window":        {words("describe --window 0s"), words("--window 1ms")},
		"negative delay":     {words("describe --delay=-1s"), words("--delay zero")},
		"zero partitions":    {words("describe --partitions 0"), words("--partitions more")},
		"zero idle timeout":  {words("describe --idle-timeout 0"), words("--idle-timeout 1ms")},
		"no dead letters":    {words("describe --max-dead-letters 0"), words("--max-dead-letters more")},
		"unknown level":      {words("describe --log-level loud"), words("--log-level debug")},
		"host's zone":        {words("describe --time-zone Local"), words("--time-zone Asia/Shanghai")},
		"illegal namespace":  {words("describe --namespace a/b"), words("a/b letters")},
		"unknown input":      {words("describe --input sad=x"), words("sad said")},
		"no files":           {words("local"), words("input=file")},
		"file has no input":  {words("local words.txt"), words("INPUT=FILE said")},
		"absent file":        {[]string{"local", "said=" + filepath.Join(t.TempDir(), "absent")}, []string{"absent", "no such file"}},
		"stdin twice":        {words("local said=- said=-"), words("twice")},
		"unknown keyed":      {words("local --keyed sad said=-"), words("--keyed sad said")},
		"key has no tab":     {[]string{"local", "--keyed", "said", "said=" + file(t, "a\tb\n\nc d\n")}, words(":3: tab --keyed")},
		"huge line":          {[]string{"local", "said=" + file(t, "a\n"+strings.Repeat("x", 17<<20))}, []string{":2:", "16 MB"}},
		"negative demo":      {words("demo --for=-1s"), words("--for endless")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			r := run(ctx, "", c.args...)
			if r.code == 0 || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || strings.Contains(r.stderr, "secret") ||
				slices.ContainsFunc(c.want, func(word string) bool { return !strings.Contains(r.stderr, word) }) {
				t.Errorf("got %+v; want a failure, and one line with %q", r, c.want)
			}
		})
	}
}

func TestEveryFlagHasAVariableThatIsRead(t *testing.T) {
	for _, command := range []string{"run", "local", "demo", "describe"} {
		help := run(t.Context(), "", command, "--help")
		if help.code != 0 || help.stderr != "" || !strings.Contains(help.stdout, "--window") {
			t.Fatalf("%s --help gave %+v", command, help)
		}
		for line := range strings.Lines(help.stdout) {
			flag, isFlag := strings.CutPrefix(line, "      --")
			if !isFlag || strings.HasPrefix(flag, "version ") {
				continue
			}
			flag, _, _ = strings.Cut(strings.Fields(flag)[0], "=")
			if variable := "$MILLRACE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")) + ")"; !strings.Contains(help.stdout, variable) {
				t.Errorf("%s --help does not name %s", command, variable)
			}
		}
	}

	deaf := deafAddress(t)
	for variable, c := range map[string]struct{ command, value, want string }{
		"BROKERS":          {"run", "kafka", `"kafka"`},
		"DRAIN":            {"run", "maybe", "--drain"},
		"STATE_DIR":        {"run", file(t, ""), "a=b, c.txt"},
		"SESSION_TIMEOUT":  {"run", "7ms", "7ms"},
		"STANDBYS":         {"run", "-7", "-7"},
		"FOR":              {"demo", "-7s", "-7s"},
		"MERMAID":          {"describe", "true", "flowchart"},
		"NAMESPACE":        {"describe", "blue.", "blue.echo.heard"},
		"INPUT":            {"describe", "said=spoken", "spoken"},
		"PARTITIONS":       {"describe", "-7", "-7"},
		"IDLE_TIMEOUT":     {"describe", "-7s", "-7s"},
		"MAX_DEAD_LETTERS": {"describe", "-7", "-7"},
		"LOG_LEVEL":        {"describe", "loud", "loud"},
		"WINDOW":           {"describe", "-7s", "-7s"},
		"DELAY":            {"describe", "-7s", "-7s"},
		"TIME_ZONE":        {"describe", "Mars", "Mars"},
		"MYSQL":            {"describe", "nonsense", "DSN"},
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv("MILLRACE_BROKERS", deaf)
			t.Setenv("MILLRACE_STATE_DIR", t.TempDir())
			t.Setenv("MILLRACE_"+variable, c.value)
			if r := run(t.Context(), "", c.command); !strings.Contains(r.stdout+r.stderr, c.want) {
				t.Errorf("got %+v; want a mention of %s", r, c.want)
			}
		})
	}
}

func TestFlagOverridesItsVariable(t *testing.T) {
	t.Setenv("MILLRACE_NAMESPACE", "blue.")
	if r := run(t.Context(), "", "describe", "--namespace", "green."); !strings.Contains(r.stdout, "green.said") || strings.Contains(r.stdout, "blue") {
		t.Errorf("got %+v", r)
	}
}

func TestHelpListsTheCommands(t *testing.T) {
	r := run(t.Context(), "", "--help")
	for _, want := range []string{echo.About, "\n  run ", "\n  local ", "\n  demo ", "\n  describe "} {
		if r.code != 0 || !strings.Contains(r.stdout, want) {
			t.Errorf("got %+v; want %q in it", r, want)
		}
	}
}

func TestDescribeShowsOperatorsAndTopics(t *testing.T) {
	const text = `Topology blue.echo. An operator reads the one above it, unless it says otherwise.

Stage 0
   1  Read     from spoken
   2  FlatMap
   3  To       blue.echo.heard

Topics
  spoken           input
  blue.echo.heard  output
  blue.echo.dlq    dead letters

Internal topics
  blue.echo-spoken-replay  replayed dead letters
  blue.echo-positions      positions, compacted
  blue.echo-description    description, compacted
`
	args := []string{"describe", "--namespace", "blue.", "--input", "said=spoken"}
	if r := run(t.Context(), "", args...); r != (result{stdout: text}) {
		t.Errorf("got %+v\nwant %s", r, text)
	}
	r := run(t.Context(), "", append(args, "--mermaid")...)
	for _, want := range []string{"flowchart TD\n", `t0[("spoken")]`, `t1[("blue.echo.heard")]`, `n2["FlatMap"]`, "t0 --> n1\n", "n1 --> n2\n", "n3 --> t1\n"} {
		if !strings.Contains(r.stdout, want) {
			t.Errorf("%q is not in\n%s", want, r.stdout)
		}
	}
}

func TestLocalPrintsJSONNestedAndAnythingElseAsAString(t *testing.T) {
	const input = "\ufeff{\"id\": 9007199254740993,\t\"x\":\"<\"}\r\n\n \r\n0.10\nplain \"text\"\n{\"cut\":\n012\n1 2\n\"\x01\"\n-\n1.\ntru"
	want := []string{`{"id":9007199254740993,"x":"<"}`, `0.10`, `"plain \"text\""`, `"{\"cut\":"`, `"012"`, `"1 2"`, `"\"\u0001\""`, `"-"`, `"1."`, `"tru"`}
	var text string
	for _, value := range want {
		text += `{"topic":"echo.heard","key":"","value":` + value + `,"headers":{}}` + "\n"
	}
	for _, arg := range []string{"said=-", "said=" + file(t, input)} {
		r := run(t.Context(), input, "local", "--partitions", "1", arg)
		if r.code != 0 || r.stdout != text || !strings.HasPrefix(r.stderr, "echo: 10 read, 10 written") {
			t.Errorf("%s gave %+v\nwant %s", arg, r, text)
		}
	}
}

func TestKeyedLinesAreCutAtTheirFirstTab(t *testing.T) {
	const input = "\ufeffann\tone\ttwo\r\n\r\n{\"id\":7}\tthree\nann\tnull\nbob\t\nnull\tfail\n\tfail\n"
	for _, arg := range []string{"said=-", "said=" + file(t, input)} {
		r := run(t.Context(), input, "local", "--namespace", "n.", "--keyed", "said", arg)
		for _, want := range []string{
			`heard","key":"ann","value":"one\ttwo"`, `heard","key":"{\"id\":7}","value":"three"`, `heard","key":"bob","value":""`,
			`dlq","key":null,"value":"fail"`, `dlq","key":"","value":"fail"`,
		} {
			if r.code != 0 || strings.Count(r.stdout, "\n") != 5 || !strings.Contains(r.stdout, want) || !strings.Contains(r.stderr, "1 skipped") {
				t.Errorf("%s gave %+v; want %s in it, and the tombstone skipped", arg, r, want)
			}
		}
	}
}

func TestInputNamedTwiceHasTwoPartitionsAndFailuresAreDeadLetters(t *testing.T) {
	r := run(t.Context(), "", "local", "--suffix", "!", "said="+file(t, "one\nfail\n"), "said="+file(t, "panic\ntwo\n"))
	for _, want := range []string{
		`"value":"one!"`, `"value":"two!"`, `{"topic":"echo.dlq","key":null,"value":"fail","headers":{"cause":"cannot say that","operator":"FlatMap at`,
		`"origin":"said:0:1"`, `"value":"panic"`, `shocked`, `"origin":"said:1:0"`,
	} {
		if r.code != 0 || strings.Count(r.stdout, "\n") != 4 || !strings.Contains(r.stdout, want) || !strings.Contains(r.stderr, "2 dead letters") {
			t.Errorf("got %+v; want %s in it", r, want)
		}
	}
}

func TestLocalOnEmptyInputPrintsOnlyItsSummary(t *testing.T) {
	for _, arg := range []string{"said=-", "said=" + file(t, "")} {
		if r := run(t.Context(), "", "local", arg); r.code != 0 || r.stdout != "" || !strings.HasPrefix(r.stderr, "echo: 0 read") {
			t.Errorf("%s gave %+v", arg, r)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestLocalFailsWhenItCannotPrintEvenIfInputStaysOpen(t *testing.T) {
	stdin, typed := io.Pipe()
	defer typed.Close()
	var stderr bytes.Buffer
	code := echo.Run(t.Context(), []string{"local", "said=-"}, io.MultiReader(strings.NewReader("hello\n"), stdin), fullDisk{}, &stderr)
	if code == 0 || !strings.Contains(stderr.String(), "no space left") {
		t.Errorf("exit code %d with %q", code, &stderr)
	}
}

func TestDemoEndsByItselfAndEscapesWhatItShows(t *testing.T) {
	if r := run(t.Context(), "", "demo", "--for", "100ms"); r.code != 0 || r.stdout != "Listen.\nheard one\nheard two\nheard hello\\x1b[2J\n" {
		t.Errorf("got %+v", r)
	}
}

func TestDemoShowsOnlyTheLatestOfARunningTotalAndEndsWithIt(t *testing.T) {
	if r := run(t.Context(), "", "demo", "--for", "100ms", "--suffix", "!"); r.code != 0 || r.stdout != "Listen.\nlast heard hello\\x1b[2J!\n" {
		t.Errorf("got %+v", r)
	}
}

func TestEndlessDemoStopsCleanlyWhenTold(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if r := run(ctx, "", "demo", "--for", "0"); r.code != 0 || ctx.Err() == nil {
		t.Errorf("got %+v, with the context's error %v", r, ctx.Err())
	}
}
